//! `wasserflow eit`

use super::read::READING;
use super::report::FILES;
use super::series::{self, Series};
use super::{Background, Cells, Disc, Grid, Imager, KIND, Measurements, Mesh, Method, Settings};
use crate::app::Error;
use crate::app::driver::{Done, Driver, Reading};
use crate::io::table;
use crate::math::monitor::{Monitor, Progress};
use crate::math::text::printable;
use crate::solvers::eit;
use clap::ValueHint;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  wasserflow eit examples/phantom.csv --baseline water --frame phantom --out image
  wasserflow eit tank.csv --baseline reference --all-frames --mesh tank-mesh --out frames";

/// Image a change in conductivity, with its uncertainty, from voltages on a body's boundary
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Job {
    /// A table with a row a reading: source, sink, plus, minus, current, and a column a frame
    #[arg(value_hint = ValueHint::FilePath)]
    measurements: PathBuf,
    /// The column of voltages before the change
    #[arg(long, value_name = "COLUMN")]
    baseline: String,
    /// The column of voltages after it; repeat this for several frames, in the order of time
    #[arg(long, value_name = "COLUMN", required_unless_present = "all_frames")]
    frame: Vec<String>,
    /// Image every column of voltages to the right of the baseline
    #[arg(long, conflicts_with = "frame")]
    all_frames: bool,
    /// Linearise the model if the change is small enough, which is faster on a fine mesh
    #[arg(long)]
    linear: bool,
    /// How the images are drawn from the posterior
    #[arg(long, value_enum, default_value_t)]
    method: Method,
    /// How many images to draw; fewer are faster and rougher
    #[arg(long, value_name = "N", default_value_t = Settings::default().draws)]
    draws: usize,
    /// Cells across the image
    #[arg(long, value_name = "N", default_value_t = Grid::ACROSS)]
    grid: usize,
    /// Save the figures, cells.csv, classes.npy and summary.json here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    #[command(flatten)]
    body: Body,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The body")]
struct Body {
    /// A folder with mesh-nodes.csv, mesh-triangles.csv and mesh-electrode-edges.csv [default: a disc]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(conflicts_with_all = ["layout", "electrodes", "clockwise", "radius"])]
    mesh: Option<PathBuf>,
    /// A table of the disc's electrodes: electrode, angle and width, in degrees anticlockwise from the x axis
    #[arg(long, value_name = "TABLE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["electrodes", "clockwise"])]
    layout: Option<PathBuf>,
    /// How many evenly spaced electrodes the disc has; number 1 is at the top [default: from the data]
    #[arg(long, value_name = "N")]
    electrodes: Option<usize>,
    /// Their numbers run clockwise
    #[arg(long)]
    clockwise: bool,
    /// The disc's radius, which sets the unit of x and y
    #[arg(
        long,
        value_name = "R",
        default_value_t = 1.0,
        allow_negative_numbers = true
    )]
    radius: f64,
}

impl From<eit::Error> for Error {
    fn from(error: eit::Error) -> Self {
        match error {
            eit::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::input(other),
        }
    }
}

impl Body {
    fn mesh(
        &self,
        measurements: &Measurements,
        reading: &table::Options,
        driver: &mut Driver<'_>,
    ) -> Result<Mesh, eit::Error> {
        // The options for reading are about the measurements, which often come from another program.
        let plain = &table::Options {
            decimal: reading.decimal,
            ..Default::default()
        };
        let mut disc = match (&self.mesh, &self.layout) {
            (Some(folder), _) => return Mesh::read(folder, plain),
            (_, Some(layout)) => Disc::read(layout, plain)?,
            _ => Disc::even(self.count(measurements, driver)?, self.clockwise)?,
        };
        disc.radius = self.radius;
        disc.mesh()
    }

    fn count(
        &self,
        measurements: &Measurements,
        driver: &mut Driver<'_>,
    ) -> Result<usize, eit::Error> {
        let count = self
            .electrodes
            .map_or_else(|| eit::count_electrodes(measurements), Ok)?;
        if self.electrodes.is_none() && !self.clockwise {
            driver.note(format_args!(
                "taking a disc with {count} evenly spaced electrodes, numbered anticlockwise from the top; if that is wrong, give --clockwise, --layout or --mesh"
            ));
        }
        Ok(count)
    }
}

impl Job {
    pub(in crate::app) fn run(self, driver: &mut Driver<'_>) -> Done {
        driver.on_cpu("eit runs")?;
        let folder = driver.claim(self.out.as_deref(), KIND, &FILES)?;
        let reading = self.reading.into();
        let source = driver.table(&self.measurements, &reading)?;
        let mut names = self.frame;
        if self.all_frames {
            let later = &source.names()[source.find(&self.baseline).map_err(Error::input)? + 1..];
            names.extend(
                later
                    .iter()
                    .filter(|name| !READING.contains(&name.as_str()))
                    .cloned(),
            );
        }
        let frames = Measurements::from_source(
            source,
            &self.baseline,
            &Vec::from_iter(names.iter().map(String::as_str)),
        )?;
        let first = frames.first().ok_or_else(|| {
            Error::input("no column of voltages follows the baseline; name one with --frame")
        })?;
        let mesh = self.body.mesh(first, &reading, driver)?;
        driver.notes(mesh.notes());
        let cells = Cells::new(&mesh, Grid::over(&mesh, self.grid))?;
        let settings = Settings {
            linear: self.linear,
            method: self.method,
            draws: self.draws,
            seed: driver.options.seed,
            background: None,
        };
        let mut imager = Imager::new(&mesh, &cells, &settings);
        if frames.len() == 1 && !self.all_frames {
            driver.notes(first.notes());
            let image = imager.image(first, driver)?;
            driver.notes(&image.notes);
            return Ok(Box::new(image));
        }
        // A bad column or a file in the way is reported before any frame's time is spent.
        for (index, frame) in frames.iter().enumerate() {
            (driver as &mut dyn Monitor).report("checking frames", index as u64, None)?;
            Background::check(&mesh, frame)?;
            let files = FILES.map(|file| format!("{}/{file}", series::folder_of(index)));
            folder
                .iter()
                .try_for_each(|folder| folder.check(&files.each_ref().map(String::as_str)))?;
        }
        let mut images = Vec::new();
        for (index, (name, frame)) in names.iter().zip(&frames).enumerate() {
            let fraction = Some(index as f64 / frames.len() as f64);
            let mut monitor = |_| {
                driver.observe(Progress {
                    stage: "imaging frames",
                    work: index as u64,
                    fraction,
                })
            };
            let (name, mut image) = (printable(name), imager.image(frame, &mut monitor)?);
            image.notes.extend_from_slice(frame.notes());
            image
                .notes
                .iter()
                .for_each(|note| driver.note(format_args!("in \"{name}\", {note}")));
            images.push((name, image));
        }
        Ok(Box::new(Series(images)))
    }
}
