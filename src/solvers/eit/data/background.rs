//! The uniform body that best explains the baseline, and the checks that one does.

use crate::math::linalg::rms;
use crate::math::linalg::{Matrix, add_scaled, dot};
use crate::solvers::eit::{Disc, Error, Forward, MAX_ELECTRODES, Measurements, Mesh, Probe, Row};
use serde::Serialize;
use std::collections::BTreeSet;

/// The prior median of `z σ / width`, which has no unit, and the sds of its logarithm: the part
/// that the electrodes share, and each one's own. They decide only what the data leave open.
const CONTACT: f64 = 0.05;
const SHARED_SD: f64 = 2.0;
const OWN_SD: f64 = 0.7;
/// A uniform body misses a real tank's baseline by about 0.15. Above this, the channels have
/// unequal gains or the model is of something else.
const MAX_MISFIT: f64 = 0.5;
/// A gain keeps a reading's sign, where a wrong numbering reverses a tenth of them or more.
const MAX_REVERSED: f64 = 0.03;
/// No mesh is better than this, relative to the baseline's rms.
const LEAST_NOISE: f64 = 1e-3;

/// The body before the change. Conductivity is that of the sheet: siemens, for volts and amperes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Background {
    /// The uniform conductivity `σ₀`.
    pub conductivity: f64,
    /// The contact impedance of each of [`Mesh::electrodes`], in ohms times the unit of length.
    pub contact_impedances: Vec<f64>,
}

impl Background {
    /// Fits the baseline of `measurements`. Driven readings serve for the contacts. It is an error if
    /// no uniform body comes close, even through unequal gains, or if either frame has lost its signs.
    pub fn fit(mesh: &Mesh, measurements: &Measurements) -> Result<Self, Error> {
        let (resistivity, misfit) = Self::check(mesh, measurements)?;
        let probes = measurements.probes(mesh)?;
        let baseline: Vec<f64> = measurements.rows().iter().map(|row| row.baseline).collect();
        let model = Uniform::new(mesh);
        let mut logs = vec![0.0; 1 + mesh.electrodes().len()];
        logs[0] = -resistivity.ln();
        // Through unequal gains, the baseline says nothing of the contacts.
        if misfit <= MAX_MISFIT {
            model.refine(&mut logs, &probes, &baseline)?;
            // The size of an image rests on σ₀, which must not follow the mesh's errors under driven electrodes.
            let (probes, baseline): (Vec<_>, Vec<_>) = (probes.into_iter().zip(baseline))
                .filter(|(probe, _)| !probe.is_driven())
                .unzip();
            logs[0] -= scale_and_misfit(&model.voltages(&logs, &probes)?, &baseline)
                .0
                .ln();
        }
        Ok(model.background(&logs))
    }

    /// The checks of [`Self::fit`], which give a first resistivity and the share of the baseline it misses.
    pub(crate) fn check(mesh: &Mesh, measurements: &Measurements) -> Result<(f64, f64), Error> {
        let (probes, logs) = (
            measurements.probes(mesh)?,
            vec![0.0; 1 + mesh.electrodes().len()],
        );
        check(
            measurements,
            &probes,
            &Uniform::new(mesh).voltages(&logs, &probes)?,
        )
    }
}

/// A uniform body. Its parameters are `log σ₀`, then each `log(z σ₀ / width)` less its prior mean.
struct Uniform {
    forward: Forward,
    widths: Vec<f64>,
}

impl Uniform {
    fn new(mesh: &Mesh) -> Self {
        let width = |&electrode: &usize| {
            let under = mesh
                .contacts()
                .iter()
                .filter(|edge| edge.electrode == electrode);
            under.map(|edge| mesh.length(edge)).sum()
        };
        Self {
            forward: Forward::uniform(mesh),
            widths: mesh.electrodes().iter().map(width).collect(),
        }
    }

    fn background(&self, logs: &[f64]) -> Background {
        let impedance = |(width, log): (&f64, &f64)| CONTACT * width * (log - logs[0]).exp();
        Background {
            conductivity: logs[0].exp(),
            contact_impedances: self.widths.iter().zip(&logs[1..]).map(impedance).collect(),
        }
    }

    fn solve(&self, logs: &[f64]) -> Result<crate::solvers::eit::Fields<'_>, Error> {
        let body = self.background(logs);
        self.forward
            .solve(&[body.conductivity], &body.contact_impedances)
    }

    fn voltages(&self, logs: &[f64], probes: &[Probe]) -> Result<Vec<f64>, Error> {
        Ok(self.solve(logs)?.voltages(probes))
    }

    /// Gauss-Newton steps to the posterior mode, with the noise taken from the residuals.
    fn refine(&self, logs: &mut [f64], probes: &[Probe], baseline: &[f64]) -> Result<(), Error> {
        let (size, own) = (logs.len(), OWN_SD.powi(-2));
        let shared = own / ((size - 1) as f64 + (OWN_SD / SHARED_SD).powi(2));
        let prior = Matrix::from_fn(size, size, |i, j| match i.min(j) {
            0 => 0.0,
            _ => own * f64::from(i == j) - shared,
        });
        for _ in 0..30 {
            let fields = self.solve(logs)?;
            let mut slopes = [fields.voltages(probes), fields.contact_jacobian(probes)].concat();
            slopes.iter_mut().for_each(|slope| *slope = -*slope);
            let slopes = Matrix {
                values: slopes,
                width: probes.len(),
            };
            let mut residuals = baseline.to_vec();
            add_scaled(&mut residuals, 1.0, slopes.row(0));
            // Errors of the model repeat from row to row, so the rows count as one an electrode.
            let noise = rms(&residuals).max(LEAST_NOISE * rms(baseline));
            let weight = (size as f64 / probes.len() as f64).min(1.0) / (noise * noise);
            let (mut curvature, mut pull) = (prior.clone(), vec![0.0; size]);
            curvature.add_product(weight, slopes.view(), slopes.t());
            add_scaled(&mut pull, weight, &slopes.apply(&residuals));
            add_scaled(&mut pull, -1.0, &prior.apply(logs));
            let (_, inverse) = curvature.cholesky().ok_or(Error::Singular)?;
            let step = inverse.transposed().apply(&inverse.apply(&pull));
            let longest = step.iter().fold(1.0, |most, x| x.abs().max(most));
            add_scaled(logs, longest.recip(), &step);
            if dot(&step, &pull) < 1e-3 {
                break;
            }
        }
        Ok(())
    }
}

/// The factor that brings `model` nearest `measured`, and the share of `measured` left over.
fn scale_and_misfit(model: &[f64], measured: &[f64]) -> (f64, f64) {
    let scale = dot(model, measured) / dot(model, model);
    let mut left = measured.to_vec();
    add_scaled(&mut left, -scale, model);
    (scale, rms(&left) / rms(measured))
}

/// The resistivity that explains the undriven readings, given the voltages at unit conductivity,
/// and the share of them that it leaves over.
fn check(measurements: &Measurements, probes: &[Probe], unit: &[f64]) -> Result<(f64, f64), Error> {
    let refuse = |problem: String| Err(Error::Measurements(problem));
    let undriven: Vec<usize> = (0..probes.len())
        .filter(|&at| !probes[at].is_driven())
        .collect();
    if undriven.len() < LEAST_READINGS {
        return refuse(format!(
            "only {} readings are on electrodes that carry no current, and an image needs {}",
            undriven.len(),
            LEAST_READINGS
        ));
    }
    let rows = measurements.rows();
    let model: Vec<f64> = undriven.iter().map(|&at| unit[at]).collect();
    let (clear, [name, _]) = (0.1 * rms(&model), &measurements.names);
    let negative = unit.iter().filter(|&&voltage| voltage < -clear).count();
    let columns: [fn(&Row) -> f64; 2] = [|row| row.baseline, |row| row.frame];
    for (column, name) in columns.into_iter().zip(&measurements.names) {
        if undriven.iter().all(|&at| column(&rows[at]) == 0.0) {
            return refuse(format!("the voltages of \"{name}\" are all zero"));
        }
        if negative > rows.len() / 100 && rows.iter().all(|row| column(row) >= 0.0) {
            return refuse(format!(
                "\"{name}\" has no negative voltage, but {negative} of its {} readings should be negative: it holds unsigned magnitudes. Give each its sign, as the potential of plus less that of minus",
                rows.len()
            ));
        }
    }
    let baseline: Vec<f64> = undriven.iter().map(|&at| rows[at].baseline).collect();
    let (mut scale, misfit) = scale_and_misfit(&model, &baseline);
    let pairs = model.iter().zip(&baseline);
    let mut ratios: Vec<f64> = (pairs.filter(|(model, _)| model.abs() > clear))
        .map(|(model, measured)| measured / model)
        .collect();
    ratios.sort_by(f64::total_cmp);
    let fits = misfit <= MAX_MISFIT || {
        scale = ratios.get(ratios.len() / 2).copied().unwrap_or(0.0);
        let kept = ratios.iter().filter(|&ratio| ratio * scale > 0.0).count();
        kept as f64 > (1.0 - MAX_REVERSED) * ratios.len() as f64
    };
    if !fits {
        refuse(format!(
            "a uniform body misses \"{name}\" by {:.0}%, and unequal gains cannot explain its signs; check the electrodes' numbers and layout, and that the column holds signed voltages, not differences between frames",
            100.0 * misfit
        ))
    } else if scale < 0.0 {
        refuse(format!(
            "the signs of \"{name}\" are opposite to the model's; a voltage is the potential of plus less that of minus, with the current entering at source"
        ))
    } else if undriven
        .iter()
        .all(|&at| rows[at].frame == rows[at].baseline)
    {
        refuse(format!(
            "\"{}\" equals \"{name}\", so there is no change to image",
            measurements.names[1]
        ))
    } else {
        Ok((scale, misfit))
    }
}

/// How many evenly spaced electrodes the disc of `measurements` has.
///
/// That is the highest number in the table, unless the baseline clearly fits another count. More
/// means that the last electrodes were left out of the table; fewer, that a row names a wrong one.
pub fn count_electrodes(measurements: &Measurements) -> Result<usize, Error> {
    let rows = measurements.rows();
    let named: BTreeSet<usize> = rows
        .iter()
        .flat_map(|row| row.reading.electrodes())
        .collect();
    let mut downwards = named.into_iter().rev();
    let (highest, second) = (downwards.next().unwrap_or(0), downwards.next().unwrap_or(0));
    if highest > MAX_ELECTRODES {
        return Err(measurements.unknown(highest, &format!("the limit is {MAX_ELECTRODES}")));
    }
    // On real data one electrode more or less can hide in the misfit, but a slip is rare in the table.
    let uses = |electrode: usize| {
        let names = |row: &&Row| row.reading.electrodes().contains(&electrode);
        rows.iter().filter(names).count()
    };
    if 10 * uses(highest) < uses(second) {
        let why = format!("hardly any row goes above {second}. If it exists, give --electrodes");
        return Err(measurements.unknown(highest, &why));
    }
    // The misfit with `count` electrodes, on the rows that name none above `last`.
    let misfit = |count: usize, last: usize| -> Result<f64, Error> {
        let mesh = Disc::even(count, false)?.mesh()?;
        let rows = rows
            .iter()
            .filter(|row| row.reading.electrodes().iter().all(|&e| e <= last));
        let placed = rows.filter_map(|row| Some((row.reading.on(&mesh).ok()?, row.baseline)));
        let (probes, baseline): (Vec<_>, Vec<_>) = placed.filter(|row| !row.0.is_driven()).unzip();
        let unit = Uniform::new(&mesh).voltages(&vec![0.0; count + 1], &probes)?;
        Ok(scale_and_misfit(&unit, &baseline).1)
    };
    let clearly_under = |misfit: f64, other: f64| misfit < 0.8 * other.min(MAX_MISFIT);
    if second >= 4 && clearly_under(misfit(second, second)?, misfit(highest, second)?) {
        let why = format!("the baseline fits a disc with {second}");
        return Err(measurements.unknown(highest, &why));
    }
    let at_highest = misfit(highest, highest)?;
    let mut best = (highest, at_highest);
    while best.0 < MAX_ELECTRODES.min(2 * highest) {
        match misfit(best.0 + 1, highest)? {
            next if next < best.1 => best = (best.0 + 1, next),
            _ => break,
        }
    }
    Ok(if clearly_under(best.1, at_highest) {
        best.0
    } else {
        highest
    })
}

/// With fewer undriven readings than this, noise cannot be told from signal.
const LEAST_READINGS: usize = 16;
