//! The monitor of every long command: a progress bar, and Ctrl-C as a request to stop.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use wasserflow::monitor::{Monitor, Progress};

/// Shorter runs show no bar.
const DELAY: Duration = Duration::from_millis(500);
const STEPS: u64 = 1000;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Draws a bar on a terminal until it is dropped, and cancels the work after Ctrl-C.
pub struct Watch {
    started: Instant,
    on_terminal: bool,
    /// The bar, and whether it shows a fraction.
    bar: Option<(ProgressBar, bool)>,
}

impl Watch {
    /// From here on, Ctrl-C lets the work stop tidily; a second one ends the process at once.
    pub fn start() -> Self {
        // This fails only if a handler is in place, or if signals keep their usual effect.
        let _ = ctrlc::try_set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(super::shared::INTERRUPTED.into());
            }
        });
        Self {
            started: Instant::now(),
            on_terminal: io::stderr().is_terminal(),
            bar: None,
        }
    }

    fn show(&mut self, progress: Progress) {
        let measured = progress.fraction.is_some();
        if self.bar.as_ref().is_none_or(|(_, was)| *was != measured) {
            self.clear();
            let template = match measured {
                true => "{msg} [{bar:30}] {percent}% {elapsed}",
                false => "{msg} {spinner} {elapsed}",
            };
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = ProgressBar::new(STEPS).with_style(style.progress_chars("=> "));
            let bar = bar.with_elapsed(self.started.elapsed());
            bar.enable_steady_tick(Duration::from_millis(120));
            self.bar = Some((bar, measured));
        }
        if let Some((bar, _)) = &self.bar {
            bar.set_message(progress.stage);
            bar.set_position((progress.fraction.unwrap_or(0.0) * STEPS as f64) as u64);
        }
    }

    /// Takes the bar away until the next report, so that a line can be printed.
    pub fn clear(&mut self) {
        if let Some((bar, _)) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Monitor for Watch {
    fn observe(&mut self, progress: Progress) -> ControlFlow<()> {
        if INTERRUPTED.load(Ordering::Relaxed) {
            return ControlFlow::Break(());
        }
        if self.on_terminal && self.started.elapsed() > DELAY {
            self.show(progress);
        }
        ControlFlow::Continue(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.clear();
    }
}
