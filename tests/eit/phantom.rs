//! Simulated experiments, on a finer mesh than any inversion uses and with imperfect electrodes.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use wasserflow::eit::{Arc, Disc, Forward, Mesh, Point, Probe, Reading, Row};

pub const CONDUCTIVITY: f64 = 0.7;

pub fn generator(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub fn normal(random: &mut Xoshiro256PlusPlus) -> f64 {
    random.sample(StandardNormal)
}

/// Every pair of neighbours among `count` electrodes, read under each of `drives`.
pub fn protocol(count: usize, drives: impl IntoIterator<Item = (usize, usize)>) -> Vec<Reading> {
    let read = |(source, sink)| {
        (1..=count).map(move |plus| Reading {
            source,
            sink,
            plus,
            minus: plus % count + 1,
            current: 1.5,
        })
    };
    drives.into_iter().flat_map(read).collect()
}

/// Each electrode in turn drives against the one `skip + 1` places on.
pub fn skipping(count: usize, skip: usize) -> Vec<Reading> {
    protocol(count, (1..=count).map(|k| (k, (k + skip) % count + 1)))
}

pub fn probes(mesh: &Mesh, readings: &[Reading]) -> Vec<Probe> {
    readings.iter().map(|r| r.on(mesh).unwrap()).collect()
}

/// The layout of [`Disc::even`].
pub fn even_arcs(count: usize) -> Vec<Arc> {
    let pitch = 360.0 / count as f64;
    let arc = |k: usize| Arc {
        electrode: k + 1,
        angle: 90.0 + pitch * k as f64,
        width: pitch / 2.0,
    };
    (0..count).map(arc).collect()
}

/// An ellipse or a box in the unit disc, and its `log(σ/σ₀)`.
#[derive(Clone, Copy, Debug)]
pub struct Inclusion {
    pub centre: Point,
    pub half_axes: [f64; 2],
    pub turn: f64,
    pub boxy: bool,
    pub contrast: f64,
}

impl Inclusion {
    pub const fn round(centre: Point, radius: f64, contrast: f64) -> Self {
        Self {
            centre,
            half_axes: [radius; 2],
            turn: 0.0,
            boxy: false,
            contrast,
        }
    }

    fn holds(&self, point: Point) -> bool {
        let ([x, y], (sin, cos)) = (
            [0, 1].map(|k| point[k] - self.centre[k]),
            self.turn.sin_cos(),
        );
        let u = (cos * x + sin * y) / self.half_axes[0];
        let v = (cos * y - sin * x) / self.half_axes[1];
        if self.boxy {
            u.abs().max(v.abs()) < 1.0
        } else {
            u.hypot(v) < 1.0
        }
    }
}

/// One to three separate inclusions, each with `contrast` or its negative.
pub fn random_inclusions(seed: u64, contrast: f64) -> Vec<Inclusion> {
    let (mut random, mut found) = (generator(seed), Vec::<Inclusion>::new());
    let reach = |one: &Inclusion| one.half_axes[0].hypot(one.half_axes[1]);
    while found.len() < 1 + seed as usize % 3 {
        let new = Inclusion {
            centre: [0; 2].map(|_| random.random_range(-0.7..0.7)),
            half_axes: [0; 2].map(|_| random.random_range(0.1..0.32)),
            turn: random.random_range(0.0..3.2),
            boxy: random.random(),
            contrast: if random.random() { contrast } else { -contrast },
        };
        let from = |point: Point| (new.centre[0] - point[0]).hypot(new.centre[1] - point[1]);
        let apart = |old: &Inclusion| from(old.centre) > reach(old) + reach(&new);
        if from([0.0; 2]) + reach(&new) < 0.95 && found.iter().all(apart) {
            found.push(new);
        }
    }
    found
}

pub fn truth(inclusions: &[Inclusion], point: Point) -> f64 {
    let inside = inclusions.iter().find(|one| one.holds(point));
    inside.map_or(0.0, |one| one.contrast)
}

/// Both frames. Each electrode is off its arc by about 0.2 degrees and has a contact of its own,
/// and each voltage has noise of sd `noise`.
pub fn simulate(
    arcs: &[Arc],
    readings: &[Reading],
    inclusions: &[Inclusion],
    noise: f64,
    seed: u64,
) -> Vec<Row> {
    let mut random = generator(seed);
    let misplace = |arc: &Arc| Arc {
        angle: arc.angle + 0.2 * normal(&mut random),
        ..*arc
    };
    let mut disc = Disc::new(arcs.iter().map(misplace).collect()).unwrap();
    disc.rings = 45;
    let mesh = disc.mesh().unwrap();
    let contact = |_| 0.01 * (0.5 * normal(&mut random)).exp();
    let impedances: Vec<f64> = arcs.iter().map(contact).collect();
    let (forward, probes) = (Forward::by_triangle(&mesh), probes(&mesh, readings));
    let [baseline, frame] = [&[], inclusions].map(|inclusions| {
        let centroid = |[a, b, c]: [Point; 3]| [0, 1].map(|k| (a[k] + b[k] + c[k]) / 3.0);
        let conductivity = |corners| CONDUCTIVITY * truth(inclusions, centroid(corners)).exp();
        let conductivities: Vec<f64> = mesh.corners().map(conductivity).collect();
        let fields = forward.solve(&conductivities, &impedances).unwrap();
        fields.voltages(&probes)
    });
    let row = |(at, &reading): (usize, &Reading)| Row {
        reading,
        baseline: baseline[at] + noise * normal(&mut random),
        frame: frame[at] + noise * normal(&mut random),
    };
    readings.iter().enumerate().map(row).collect()
}

/// The centres of those pixels of a 256 × 256 image over `[-1, 1]²` that lie just inside the unit
/// disc, each with its index. The first row is the top.
pub fn pixels() -> impl Iterator<Item = (usize, Point)> {
    let along = |k: usize| (k as f64 + 0.5) / 128.0 - 1.0;
    let all = (0..256 * 256).map(move |at| (at, [along(at % 256), -along(at / 256)]));
    all.filter(|(_, [x, y])| x.hypot(*y) < 0.114 / 0.115)
}

pub fn correlation(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let pairs: Vec<_> = pairs.collect();
    let mean = |f: fn(&(f64, f64)) -> f64| pairs.iter().map(f).sum::<f64>() / pairs.len() as f64;
    let (a, b) = (mean(|p| p.0), mean(|p| p.1));
    let variances = (mean(|p| p.0 * p.0) - a * a) * (mean(|p| p.1 * p.1) - b * b);
    (mean(|p| p.0 * p.1) - a * b) / variances.sqrt()
}
