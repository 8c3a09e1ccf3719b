//! Phantoms after the Kuopio Tomography Challenge 2023: its protocol, its levels and its score,
//! with irregular objects and a device that has the faults of a real one.

use crate::edgeless::{KINDS, Profile};
use crate::phantom::{
    CONDUCTIVITY, class, classes, even_arcs, generator, normal, probes, protocol,
};
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use std::f64::consts::{PI, TAU};
use wasserflow::eit::{Arc, Class, Disc, Forward, Point, Reading, Reconstruction, Row};

/// A polygon and its `log(σ/σ₀)`.
pub struct Shape {
    corners: Vec<Point>,
    contrast: f64,
}

impl Shape {
    /// An ellipse, a polygon, a box, a cross, an L or a bent bar, within the unit circle.
    fn corners(random: &mut Random) -> Vec<Point> {
        let polar = |radius: f64, angle: f64| [radius * angle.cos(), radius * angle.sin()];
        let (thin, sides) = (random.random_range(0.35..1.0), random.random_range(3..=6));
        let (w, angle) = (0.15 + 0.25 * thin, |k: i32, of: i32| {
            TAU * f64::from(k) / f64::from(of)
        });
        match random.random_range(0..8) {
            0 => (0..48).map(|k| polar(0.8, angle(k, 48))).collect(),
            1 => (0..48)
                .map(|k| polar(0.9, angle(k, 48)))
                .map(|[x, y]| [x, thin * y])
                .collect(),
            2 | 3 => (0..sides)
                .map(|k| {
                    polar(
                        random.random_range(0.75..1.0),
                        angle(k, sides) + random.random_range(-0.3..0.3),
                    )
                })
                .collect(),
            4 => [
                thin.atan(),
                PI - thin.atan(),
                PI + thin.atan(),
                -thin.atan(),
            ]
            .map(|a| polar(1.0, a))
            .into(),
            5 => (0..4)
                .flat_map(|k| {
                    let [c, s] = polar(1.0, angle(k, 4));
                    [[0.92, -w], [0.92, w], [w, w]].map(|[x, y]| [c * x - s * y, s * x + c * y])
                })
                .collect(),
            6 => {
                let inner = 2.0 * w - 0.7;
                vec![
                    [-0.7, -0.7],
                    [0.7, -0.7],
                    [0.7, inner],
                    [inner, inner],
                    [inner, 0.7],
                    [-0.7, 0.7],
                ]
            }
            _ => {
                let outer = (-10..=10).map(|k| polar(1.0, angle(k, 48)));
                let inner = (-10..=10).map(|k| polar(1.0 - 1.6 * w, angle(-k, 48)));
                outer.chain(inner).map(|[x, y]| [x - 0.4, y]).collect()
            }
        }
    }

    fn holds(&self, [x, y]: Point) -> bool {
        let sides = self.corners.iter().zip(self.corners.iter().cycle().skip(1));
        let crosses = |(a, b): &(&Point, &Point)| {
            (a[1] <= y) != (b[1] <= y) && a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]) > x
        };
        sides.filter(crosses).count() % 2 == 1
    }
}

pub struct Phantom {
    shapes: Vec<Shape>,
    /// The change in the water itself.
    drift: f64,
    /// A change with no edge, and the factor on it.
    edgeless: Option<(Profile, f64)>,
    seed: u64,
}

impl Phantom {
    /// One to four separate objects, each with a ratio of its own between `ratios`, or its inverse.
    pub fn new(seed: u64, ratios: [f64; 2]) -> Self {
        let (mut random, mut circles) = (generator(seed), Vec::<(Point, f64)>::new());
        while circles.len() < 1 + seed as usize % 4 {
            let radius: f64 = random.random_range(0.18..0.42);
            let centre = [0; 2].map(|_| random.random_range(-0.7..0.7_f64));
            let apart = |&([x, y], other): &(Point, f64)| {
                (centre[0] - x).hypot(centre[1] - y) > radius + other + 0.03
            };
            if centre[0].hypot(centre[1]) + radius < 0.92 && circles.iter().all(apart) {
                circles.push((centre, radius));
            }
        }
        let shape = |(centre, radius): (Point, f64)| {
            let (sin, cos) = random.random_range(0.0..TAU).sin_cos();
            let place = |[x, y]: Point| {
                [
                    centre[0] + radius * (cos * x - sin * y),
                    centre[1] + radius * (sin * x + cos * y),
                ]
            };
            let size = random.random_range(ratios[0].ln()..=ratios[1].ln());
            Shape {
                corners: Shape::corners(&mut random).into_iter().map(place).collect(),
                contrast: if random.random() { size } else { -size },
            }
        };
        let shapes = circles.into_iter().map(shape).collect();
        Self {
            shapes,
            drift: 0.005 * normal(&mut random),
            edgeless: None,
            seed,
        }
    }

    /// A change with no edge, of a size from 0.1 to 1.5. Every kind comes in turn, at first alone and
    /// then with one or two objects in it.
    pub fn edgeless(seed: u64) -> Self {
        let (mut phantom, mut random) = (Self::new(seed, [3.0, 100.0]), generator(seed << 32));
        let (round, kind) = (seed as usize / KINDS.len(), seed as usize % KINDS.len());
        phantom.shapes.truncate(2 * (round % 2));
        let size = random.random_range(0.1_f64.ln()..1.5_f64.ln()).exp();
        let factor = if random.random() { size } else { -size };
        phantom.edgeless = Some((KINDS[kind](&mut random), factor));
        phantom
    }

    /// The change at `point`, and whether that is in an object or over a tenth of the edgeless change's size.
    fn change(&self, point: Point) -> (f64, bool) {
        let object = self.object(point);
        let (height, factor) = (self.edgeless.as_ref())
            .map_or((0.0, 0.0), |(profile, factor)| (profile(point), *factor));
        (
            self.drift + object + factor * height,
            object != 0.0 || height.abs() > 0.1,
        )
    }

    /// The contrast of the object at `point`, or zero.
    fn object(&self, point: Point) -> f64 {
        self.shapes
            .iter()
            .find(|shape| shape.holds(point))
            .map_or(0.0, |shape| shape.contrast)
    }

    /// Both frames, on a mesh of 8,000 nodes. The electrodes are off by 0.3 degrees, and their contacts
    /// drift by 20%. Each current is off by 1.5%. Each electrode's amplifier is off by 0.7%, which lets
    /// in the common voltage, and has noise of its own: about 0.4% of a reading's rms.
    pub fn measure(&self, count: usize, readings: &[Reading]) -> Vec<Row> {
        let mut random = generator(!self.seed);
        let mut normals =
            |count: usize, sd: f64| Vec::from_iter((0..count).map(|_| sd * normal(&mut random)));
        let misplaced = even_arcs(count).into_iter().zip(normals(count, 0.3));
        let mut disc = Disc::new(
            misplaced
                .map(|(arc, off)| Arc {
                    angle: arc.angle + off,
                    ..arc
                })
                .collect(),
        )
        .unwrap();
        disc.rings = 45;
        let mesh = disc.mesh().unwrap();
        // A reading is the difference of two potentials, each measured against the sink.
        let sides = |r: &Reading| {
            [r.plus, r.minus].map(|plus| Reading {
                plus,
                minus: r.sink,
                ..*r
            })
        };
        let sides: Vec<Reading> = readings.iter().flat_map(sides).collect();
        let (forward, probes) = (Forward::by_triangle(&mesh), probes(&mesh, &sides));
        let (contacts, gains) = (normals(count, 0.5), normals(count + 1, 0.007));
        let currents = normals((count + 1).pow(2), 0.015);
        let [baseline, frame] = [0.0, 1.0].map(|after: f64| {
            let conductivity = |[a, b, c]: [Point; 3]| {
                let centroid = [0, 1].map(|k| (a[k] + b[k] + c[k]) / 3.0);
                CONDUCTIVITY * (after * self.change(centroid).0).exp()
            };
            let drifted = contacts
                .iter()
                .zip(normals(count, 0.14))
                .map(|(a, b)| 0.005 * (a + b).exp());
            let fields = forward.solve(
                &Vec::from_iter(mesh.corners().map(conductivity)),
                &Vec::from_iter(drifted),
            );
            let noise = normals(sides.len(), 5e-4);
            let read = |((side, potential), noise): ((&Reading, f64), f64)| {
                potential
                    * (1.0 + currents[side.source * (count + 1) + side.sink] + gains[side.plus])
                    + noise
            };
            let read: Vec<f64> = sides
                .iter()
                .zip(fields.unwrap().voltages(&probes))
                .zip(noise)
                .map(read)
                .collect();
            Vec::from_iter(read.chunks(2).map(|pair| pair[0] - pair[1]))
        });
        let row = |(at, &reading): (usize, &Reading)| Row {
            reading,
            baseline: baseline[at],
            frame: frame[at],
        };
        readings.iter().enumerate().map(row).collect()
    }

    pub fn classes(&self) -> Vec<Class> {
        classes(|point| self.object(point))
    }
}

/// The challenge's readings on 32 electrodes. Each level above 1 loses two more electrodes.
pub fn readings(level: usize) -> Vec<Reading> {
    let odd = || (1..32).step_by(2);
    let far = [1, 9, 17, 25]
        .into_iter()
        .flat_map(|sink| odd().map(move |source| (source, sink)));
    let drives = odd()
        .map(|k| (k, (k + 1) % 32 + 1))
        .chain(far.filter(|(source, sink)| source != sink));
    let kept = |r: &Reading| {
        r.plus < 32
            && [r.source, r.sink, r.plus]
                .iter()
                .all(|&e| e > 2 * (level - 1))
    };
    protocol(32, drives).into_iter().filter(kept).collect()
}

/// The challenge's score: the structural similarity under a Gaussian window of sd 80 pixels, averaged
/// over the two classes. The window is so wide that every eighth of its places will do.
pub fn score(truth: &[Class], found: &[Class]) -> f64 {
    let window = |middle: usize| {
        let weight = |k: usize| {
            f64::from(k.abs_diff(middle) <= 160)
                * (-0.5 * (k.abs_diff(middle) as f64 / 80.0).powi(2)).exp()
        };
        let total: f64 = (0..256).map(weight).sum();
        Vec::from_iter((0..256).map(|k| weight(k) / total))
    };
    let windows: Vec<Vec<f64>> = (4..256).step_by(8).map(window).collect();
    let blur = |holds: &dyn Fn(usize) -> bool| {
        let across = |window: &Vec<f64>| {
            let row = |row: usize| {
                (0..256)
                    .filter(|k| holds(256 * row + k))
                    .map(|k| window[k])
                    .sum()
            };
            let rows: Vec<f64> = (0..256).map(row).collect();
            Vec::from_iter(
                windows
                    .iter()
                    .map(|down| down.iter().zip(&rows).map(|(a, b)| a * b).sum::<f64>()),
            )
        };
        Vec::from_iter(windows.iter().flat_map(across))
    };
    let similarity = |class: Class| {
        let (a, b) = (
            blur(&|at| truth[at] == class),
            blur(&|at| found[at] == class),
        );
        let both = blur(&|at| truth[at] == class && found[at] == class);
        let local = |((a, b), both): ((&f64, &f64), &f64)| {
            (2.0 * a * b + 1e-4) * (2.0 * (both - a * b) + 9e-4)
                / ((a * a + b * b + 1e-4) * (a - a * a + b - b * b + 9e-4))
        };
        a.iter().zip(&b).zip(&both).map(local).sum::<f64>() / a.len() as f64
    };
    0.5 * (similarity(Class::Resistive) + similarity(Class::Conductive))
}

/// Counts of hits and tries, over many images.
#[derive(Default)]
pub struct Tally {
    /// Of the 90% intervals outside the objects, and inside them.
    intervals: [[f64; 2]; 2],
    /// For each fifth of the range of probabilities: their sum, the hits and the tries.
    chances: [[f64; 3]; 5],
}

impl Tally {
    pub fn add(&mut self, phantom: &Phantom, image: &Reconstruction) {
        for cell in &image.estimates {
            let (change, inside) = phantom.change([cell.x, cell.y]);
            let class = class(change * f64::from(change.abs() > image.threshold));
            let [hits, tries] = &mut self.intervals[usize::from(inside)];
            *hits += f64::from((cell.q05..=cell.q95).contains(&change));
            *tries += 1.0;
            for (chance, of) in [
                (cell.p_resistive, Class::Resistive),
                (cell.p_conductive, Class::Conductive),
            ] {
                let [sum, hits, tries] = &mut self.chances[((5.0 * chance) as usize).min(4)];
                (*sum, *hits, *tries) =
                    (*sum + chance, *hits + f64::from(class == of), *tries + 1.0);
            }
        }
    }

    /// The coverage outside the objects, and inside them.
    pub fn coverage(&self) -> [f64; 2] {
        self.intervals.map(|[hits, tries]| hits / tries)
    }

    /// In each fifth, how much more often a class was right than its probability said.
    pub fn calibration(&self) -> [f64; 5] {
        self.chances.map(|[sum, hits, tries]| (hits - sum) / tries)
    }
}
