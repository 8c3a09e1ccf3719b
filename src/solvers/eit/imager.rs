//! From measurements to a judged image, with the work on the baseline kept for the next frame.

use super::data::effects::MOST_PAIRS;
use super::data::noise::Change;
use super::data::protocol::Protocol;
use super::geometry::body::Body;
use super::model::network::Network;
use super::posterior::diffuse::Blob;
use super::posterior::draws::Draw;
use super::posterior::explore::{Modes, Pilot, Start};
use super::posterior::fit::Fit;
use super::posterior::particles;
use super::posterior::prediction::Model;
use super::posterior::scene::{DRIFT_SD, Scene};
use super::posterior::search::MOST_OBJECTS;
use super::posterior::summary::Summary;
use super::{
    Background, Cells, Diagnostics, Error, Forward, Inclusion, Measurements, Mesh, Method, Reading,
    Reconstruction, Settings,
};
use crate::math::linalg::{Matrix, add_scaled, rms};
use crate::math::memory;
use crate::math::monitor::Monitor;
use crate::solvers::Distrust;

/// An image that leaves more than this share of the voltages unexplained is not of this body.
const MAX_UNEXPLAINED: f64 = 0.25;
/// The smooth part is modelled to first order, which holds up to about this sd.
const MAX_SMOOTH: f64 = 0.5;
/// The linearised model may miss the full one by this share of the change, as the mesh may.
const MAX_NONLINEAR: f64 = 0.02;
/// Equal gains are doubted once the model misses the baseline by this share.
const UNEQUAL_GAINS: f64 = 0.02;

/// The posterior of the change between the two frames, on `cells` that were made for `mesh`.
pub fn reconstruct(
    mesh: &Mesh,
    cells: &Cells,
    measurements: &Measurements,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Reconstruction, Error> {
    Imager::new(mesh, cells, settings).image(measurements, monitor)
}

/// Images frame after frame of one body.
///
/// The model of a baseline is built once. A frame that is like the last starts from that one's noise
/// and objects, and an independent search checks them. The posterior is the one that [`reconstruct`]
/// draws from, but the draws differ.
pub struct Imager<'a> {
    mesh: &'a Mesh,
    cells: &'a Cells,
    settings: &'a Settings,
    baseline: Option<Baseline>,
}

/// All that depends on the mesh and the baseline alone.
struct Baseline {
    rows: Vec<(Reading, f64)>,
    background: Background,
    body: Body,
    protocol: Protocol,
    linear: Network,
    nonlinear: Option<Network>,
    /// The model by another solver, which checks the one that the search uses.
    reference: Forward,
    /// Where the last frame ended, if it was trusted.
    last: Option<Start>,
}

impl Baseline {
    fn new(
        imager: &Imager,
        measurements: &Measurements,
        background: Background,
        monitor: &mut dyn Monitor,
    ) -> Result<Self, Error> {
        let (mesh, mut probes) = (imager.mesh, measurements.probes(imager.mesh)?);
        // Readings on driven electrodes follow the contacts more than the body.
        probes.retain(|probe| !probe.is_driven());
        let body = Body::new(mesh)?;
        // A number for each reading and each site, response or effect, and a few copies of them.
        let columns = body.sites.len() + 4 * (500 + 13 * MOST_PAIRS);
        memory::require(8.0 * (probes.len() * columns) as f64)?;
        monitor.report("modelling the baseline", 1, None)?;
        let forward = Forward::new(mesh, &body.lattice);
        let uniform = vec![background.conductivity; body.sites.len()];
        let fields = forward.solve(&uniform, &background.contact_impedances)?;
        let linear = Network::linear(mesh, &fields, background.conductivity, &probes)?;
        Ok(Self {
            protocol: Protocol::new(&body, &linear, &fields, background.conductivity, probes)?,
            rows: baseline_rows(measurements),
            reference: Forward::by_triangle(mesh),
            nonlinear: None,
            last: None,
            background,
            body,
            linear,
        })
    }

    /// The ways to read the change: with equal gains and, if the baseline leaves doubt, without.
    fn changes(&self, measurements: &Measurements) -> Vec<Change> {
        let rows = measurements
            .rows()
            .iter()
            .filter(|row| !row.reading.is_driven());
        let (before, after): (Vec<_>, Vec<_>) = rows.map(|row| (row.baseline, row.frame)).unzip();
        let at_rest = &self.protocol.at_rest;
        let doubted = apart(&before, at_rest) > UNEQUAL_GAINS * rms(at_rest);
        let ratio = doubted.then(|| Change::ratio(at_rest, &before, &after));
        ratio
            .into_iter()
            .chain([Change::difference(at_rest, &before, &after)])
            .collect()
    }

    /// The change in the readings under a `scene`, on a `background` given at the lattice's sites.
    fn simulate(&self, model: Model, scene: &Scene, background: &[f64]) -> Result<Vec<f64>, Error> {
        let prediction = model.predict(scene.clone()).ok_or(Error::Singular)?;
        let mut logs = vec![0.0; self.body.triangles.len()];
        for share in &self.body.lattice.shares {
            logs[share.triangle] += share.fraction * background[share.cell];
        }
        let ratios = prediction
            .ratios()
            .zip(logs)
            .map(|(ratio, log)| ratio * log.exp());
        let conductivities: Vec<f64> = ratios
            .map(|ratio| ratio * self.background.conductivity)
            .collect();
        let drift = (DRIFT_SD * scene.drift).exp();
        let impedances: Vec<f64> = self
            .background
            .contact_impedances
            .iter()
            .map(|z| z / drift)
            .collect();
        let mut voltages = self
            .reference
            .solve(&conductivities, &impedances)?
            .voltages(&self.protocol.probes);
        add_scaled(&mut voltages, -1.0, &self.protocol.at_rest);
        Ok(voltages)
    }

    /// The share of the change by which a linearised `pilot` misses the full model.
    fn nonlinearity(&self, pilot: &Pilot) -> Result<f64, Error> {
        let (model, fit) = (pilot.model(), &pilot.fit);
        let full = self.simulate(
            model,
            &fit.scene,
            &vec![DRIFT_SD * fit.scene.drift; self.body.sites.len()],
        )?;
        let modes = &fit.values[..model.likelihood.data.len()];
        let linear = pilot
            .readings(&Matrix::from_rows(modes.len(), [modes]))
            .values;
        Ok(apart(&full, &linear) / rms(&pilot.noise.change.measured))
    }
}

fn baseline_rows(measurements: &Measurements) -> Vec<(Reading, f64)> {
    measurements
        .rows()
        .iter()
        .map(|row| (row.reading, row.baseline))
        .collect()
}

/// The rms of a difference.
fn apart(a: &[f64], b: &[f64]) -> f64 {
    rms(&Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b)))
}

impl<'a> Imager<'a> {
    /// An imager for `cells` that were made for `mesh`.
    pub fn new(mesh: &'a Mesh, cells: &'a Cells, settings: &'a Settings) -> Self {
        Self {
            mesh,
            cells,
            settings,
            baseline: None,
        }
    }

    /// The posterior of one frame. The last one's baseline is used again if it is the same.
    pub fn image(
        &mut self,
        measurements: &Measurements,
        monitor: &mut dyn Monitor,
    ) -> Result<Reconstruction, Error> {
        let (mesh, settings) = (self.mesh, self.settings);
        settings.check(mesh)?;
        monitor.report("modelling the baseline", 0, None)?;
        Background::check(mesh, measurements)?;
        let mut baseline = match (self.baseline.take(), settings.background.clone()) {
            (Some(last), _) if last.rows == baseline_rows(measurements) => last,
            (_, given) => {
                let background = given.map_or_else(|| Background::fit(mesh, measurements), Ok)?;
                Baseline::new(self, measurements, background, monitor)?
            }
        };
        let (changes, mut notes) = (baseline.changes(measurements), Vec::new());
        let start = Start::new(&baseline.protocol, changes, baseline.last.take(), monitor)?;
        if start.noise.change.is_ratio() {
            notes.push(
                "the channels have unequal gains, so the ratio of the frames is imaged".to_owned(),
            );
        }
        let (body, protocol) = (&baseline.body, &baseline.protocol);
        let mut pilot = None;
        if settings.linear {
            let linear = Pilot::new(
                body,
                &baseline.linear,
                protocol,
                start.clone(),
                settings,
                monitor,
            )?;
            match baseline.nonlinearity(&linear)? {
                ..MAX_NONLINEAR => pilot = Some(linear),
                share => notes.push(format!(
                    "the change is too large to linearise, by {:.0}% of it, so the full model is used",
                    100.0 * share
                )),
            }
        }
        let pilot = match pilot {
            Some(linear) => linear,
            None => {
                if baseline.nonlinear.is_none() {
                    baseline.nonlinear = Some(
                        baseline
                            .linear
                            .nonlinear(&Forward::uniform(mesh), &baseline.background)?,
                    );
                }
                let network = baseline.nonlinear.as_ref().ok_or(Error::Singular)?;
                Pilot::new(body, network, protocol, start, settings, monitor)?
            }
        };
        let modes = pilot.search(monitor)?;
        let image = self.summarise(&baseline, &pilot, &modes, notes, monitor)?;
        baseline.last = (image.trusted()).then(|| pilot.end(modes.fits[0].scene.clone()));
        self.baseline = Some(baseline);
        Ok(image)
    }

    /// Draws about the `modes`, and judges the image.
    fn summarise(
        &self,
        baseline: &Baseline,
        pilot: &Pilot,
        modes: &Modes,
        notes: Vec<String>,
        monitor: &mut dyn Monitor,
    ) -> Result<Reconstruction, Error> {
        let (best, draws) = (&modes.fits[0], pilot.draw(modes, monitor)?);
        let (body, measured) = (&baseline.body, &pilot.noise.change.measured);
        let backgrounds = draws.iter().map(|draw: &Draw| &draw.background);
        let background = Matrix::from_rows(body.sites.len(), backgrounds).mean_row();
        let residual_rms = apart(
            &baseline.simulate(pilot.model(), &best.scene, &background)?,
            measured,
        );
        let mut distrust = verdict(residual_rms / rms(&baseline.protocol.at_rest), best);
        let mut summary = Summary::new(body, &draws);
        let mut estimates = summary.estimates(self.cells.centres(), monitor)?;
        let Settings { method, seed, .. } = *self.settings;
        let moved;
        if method != Method::Ensemble {
            moved = particles::draws(
                pilot.model(),
                &baseline.protocol,
                best,
                method == Method::Rwpo,
                seed,
                monitor,
            )?;
            summary = Summary::new(body, &moved);
            let ensemble = std::mem::replace(
                &mut estimates,
                summary.estimates(self.cells.centres(), monitor)?,
            );
            distrust = distrust.or(particles::judge(&estimates, &ensemble));
        }
        let inclusions = best.scene.objects.iter().map(|object| Inclusion {
            centre: body.unscaled(object.centre()),
            radius: body.radius * (object.area() / std::f64::consts::PI).sqrt(),
            contrast: object.contrast()[0],
            sharp: true,
        });
        let blobs = best.scene.blobs.iter().map(Blob::profile);
        let inclusions = inclusions.chain(blobs.map(|blob| Inclusion {
            centre: body.unscaled(blob.centre),
            radius: body.radius * blob.half_radius(),
            contrast: blob.peak,
            sharp: false,
        }));
        Ok(Reconstruction {
            estimates,
            classes: summary.classes(self.mesh),
            threshold: summary.threshold,
            inclusions: inclusions.collect(),
            distrust,
            notes,
            diagnostics: Diagnostics {
                searches: modes.searches,
                evidence_gap: modes.gap,
                draws: summary.draws(),
                smooth_sd: best.variances.smooth.sqrt(),
            },
            method,
            linear: pilot.model().network.is_linear(),
            ratio: pilot.noise.change.is_ratio(),
            background: baseline.background.clone(),
            readings: measured.len(),
            change_rms: rms(measured),
            residual_rms,
            noise: rms(&pilot.noise.sds),
            mesh: self.mesh.clone(),
            cells: self.cells.clone(),
        })
    }
}

fn verdict(unexplained: f64, best: &Fit) -> Option<Distrust> {
    let (frames, layout) = (
        "check that both columns are frames of one experiment, in one unit and one order of rows",
        "check the electrodes' numbers and layout, or use a baseline that is nearer the frame",
    );
    let (smooth, count) = (best.variances.smooth.sqrt(), best.scene.inclusions());
    if unexplained.is_nan() || unexplained > MAX_UNEXPLAINED {
        let share = 100.0 * unexplained;
        Some(Distrust::new(
            format!("the image leaves {share:.0}% of the voltages unexplained"),
            frames,
        ))
    } else if smooth > MAX_SMOOTH {
        let reason = format!(
            "beside its objects the image needs a smooth part of sd {smooth:.2}, and the model holds up to {MAX_SMOOTH}"
        );
        Some(Distrust::new(reason, layout))
    } else {
        (count >= MOST_OBJECTS)
            .then(|| Distrust::new(format!("the image needs {count} objects or more"), layout))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::monitor::Silent;
    use crate::solvers::eit::data::likelihood::Likelihood;
    use crate::solvers::eit::posterior::diffuse::Trend;
    use crate::solvers::eit::posterior::object::Object;
    use crate::solvers::eit::{Disc, Grid, Row};

    #[test]
    fn a_scene_agrees_with_the_other_solver_and_its_slopes_with_differences() -> Result<(), Error> {
        let mut disc = Disc::even(9, false)?;
        disc.rings = 9;
        let mesh = disc.mesh()?;
        let reading = |k: usize| Reading {
            source: k / 9 + 1,
            sink: (k / 9 + 2) % 9 + 1,
            plus: k % 9 + 1,
            minus: (k + 1) % 9 + 1,
            current: 1.5,
        };
        let row = |k| Row {
            reading: reading(k),
            baseline: 0.0,
            frame: 0.01 * (k as f64).sin(),
        };
        let measurements = Measurements::new((0..81).map(row).collect())?;
        let background = Background {
            conductivity: 0.7,
            contact_impedances: vec![0.01; 9],
        };
        let (cells, settings) = (
            Cells::new(&mesh, Grid::over(&mesh, 4))?,
            Settings::default(),
        );
        let baseline = Baseline::new(
            &Imager::new(&mesh, &cells, &settings),
            &measurements,
            background,
            &mut Silent,
        )?;
        let (protocol, changes) = (
            &baseline.protocol,
            baseline.changes(&measurements).split_off(1),
        );
        let start = Start::new(protocol, changes, None, &mut Silent)?;
        let likelihood = Likelihood::new(protocol, &start.noise)?;
        let network = baseline
            .linear
            .nonlinear(&Forward::uniform(&mesh), &baseline.background)?;
        let model = Model {
            body: &baseline.body,
            network: &network,
            likelihood: &likelihood,
        };
        // They overlap each other and the wall.
        let objects = vec![
            Object::disc([0.6, 0.1], 0.33, 3.0).stretched([1.0, 2.0], 0.2),
            Object::disc([0.1, 0.037], 0.3, -2.0),
        ];
        let mut blob = Blob::like_disc([-0.2, 0.3], 0.5, 0.4);
        (blob.parameters.iter_mut().zip(0..)).for_each(|(x, k)| *x += 0.5 * f64::from(k).sin());
        let scene = Scene {
            drift: 0.3,
            objects,
            blobs: vec![blob],
            trend: Some(Trend {
                terms: std::array::from_fn(|k| 0.2 / (1 + k) as f64),
                ..Trend::default()
            }),
            usual: 0.0,
        };
        let here = model.predict(scene.clone()).unwrap();

        let reference = baseline.simulate(
            model,
            &scene,
            &vec![DRIFT_SD * 0.3; baseline.body.sites.len()],
        )?;
        let coordinates = likelihood
            .coordinates
            .transposed()
            .apply(&here.values[..likelihood.data.len()]);
        assert!(
            apart(&protocol.basis.transposed().apply(&coordinates), &reference)
                < 1e-6 * rms(&reference)
        );

        let slopes = here.slopes();
        for (k, slope) in slopes.rows().enumerate() {
            let [ahead, behind] = [1e-5, -1e-5].map(|size| {
                let step = Vec::from_iter((0..slopes.height()).map(|j| size * f64::from(j == k)));
                model.predict(scene.moved(&step)).unwrap().values
            });
            let difference = Vec::from_iter(ahead.iter().zip(behind).map(|(a, b)| (a - b) / 2e-5));
            assert!(
                apart(slope, &difference) < 1e-3 * rms(slope),
                "parameter {k}"
            );
        }
        Ok(())
    }
}
