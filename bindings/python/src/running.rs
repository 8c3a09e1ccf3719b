//! Running a job without the interpreter lock: its threads, Ctrl-C, and its errors.

use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::fmt::Display;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};
use wasserflow::device::DeviceError;
use wasserflow::monitor::{Monitor, Progress};

/// Taking the lock can mean a wait of 5 ms for another thread, so signals are checked no oftener.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// Each thread that calls in is a member of a pool of its own. So callbacks and signal handlers
    /// run where Python expects them, and after a `fork`, which the other members do not survive,
    /// the caller does their share instead of waiting for ever.
    static POOL: Option<ThreadPool> = ThreadPoolBuilder::new().use_current_thread().build().ok();
}

/// Runs a short job while other Python threads go on.
pub fn detached<T: Send>(py: Python<'_>, job: impl FnOnce() -> T + Send) -> T {
    py.detach(|| POOL.with(|_| job()))
}

/// Runs a long job likewise. An exception from a signal handler stops it, and replaces its outcome.
pub fn watched<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(&mut dyn Monitor) -> PyResult<T> + Send,
) -> PyResult<T> {
    detached(py, || {
        let (mut checked, mut raised) = (Instant::now(), None);
        let outcome = job(&mut |_: Progress| {
            if raised.is_none() && checked.elapsed() >= SIGNAL_INTERVAL {
                raised = Python::attach(|py| py.check_signals()).err();
                checked = Instant::now();
            }
            match raised {
                Some(_) => ControlFlow::Break(()),
                None => ControlFlow::Continue(()),
            }
        });
        raised.map_or(outcome, Err)
    })
}

/// Bad input, as a `ValueError`.
pub fn invalid(cause: impl Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

/// A failed save, as an `OSError`.
pub fn unsaved(cause: impl Display) -> PyErr {
    PyOSError::new_err(cause.to_string())
}

/// An operator's refusal, a lack of memory, or a failure of the GPU.
pub fn device_failure(cause: impl Into<DeviceError>) -> PyErr {
    match cause.into() {
        DeviceError::Refused(wasserflow::core::Error::Capacity) => {
            PyMemoryError::new_err("the working memory could not be allocated")
        }
        DeviceError::Refused(refusal) => invalid(refusal),
        other => PyRuntimeError::new_err(other.to_string()),
    }
}
