//! Changes with no edge. None of them but the Gaussian has a form that the prior holds.

use crate::phantom::normal;
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use std::f64::consts::{FRAC_PI_2, TAU};
use wasserflow::eit::Point;

/// A change in log conductivity, at most about 1 in size.
pub type Profile = Box<dyn Fn(Point) -> f64 + Send>;

/// Each kind, from a source of its random place, size and form.
pub const KINDS: [fn(&mut Random) -> Profile; 6] = [gaussian, gradient, bump, layers, pair, waves];

/// The coordinates along and across a random direction, from a random centre.
fn axes(random: &mut Random) -> impl Fn(Point) -> Point + use<> {
    let centre = [0; 2].map(|_| random.random_range(-0.45..0.45));
    let (sin, cos) = random.random_range(0.0..TAU).sin_cos();
    move |point| {
        let [x, y] = [0, 1].map(|k| point[k] - centre[k]);
        [cos * x + sin * y, cos * y - sin * x]
    }
}

/// The distance from a random centre, in units of a random ellipse of about this `size`.
fn elliptic(random: &mut Random, size: f64) -> impl Fn(Point) -> f64 + use<> {
    let axes = axes(random);
    let [a, b] = [0; 2].map(|_| size * random.random_range(0.65..1.4));
    move |point| (axes(point)[0] / a).hypot(axes(point)[1] / b)
}

fn gaussian(random: &mut Random) -> Profile {
    let distance = elliptic(random, 0.2);
    Box::new(move |point| (-0.5 * distance(point).powi(2)).exp())
}

/// A squared cosine, which ends.
fn bump(random: &mut Random) -> Profile {
    let distance = elliptic(random, 0.45);
    Box::new(move |point| (FRAC_PI_2 * distance(point).min(1.0)).cos().powi(2))
}

/// Two Gaussians, which may overlap or cancel.
fn pair(random: &mut Random) -> Profile {
    let (first, second) = (gaussian(random), gaussian(random));
    let weight = if random.random() { 0.7 } else { -0.7 };
    Box::new(move |point| first(point) + weight * second(point))
}

fn gradient(random: &mut Random) -> Profile {
    let axes = axes(random);
    Box::new(move |point| 0.5 * axes(point)[0])
}

/// Two layers that mix where they meet.
fn layers(random: &mut Random) -> Profile {
    let (axes, width) = (axes(random), random.random_range(0.2..0.5));
    Box::new(move |point| 0.5 + 0.5 * (axes(point)[0] / width).tanh())
}

/// A random field with a Gaussian covariance.
fn waves(random: &mut Random) -> Profile {
    let length = random.random_range(0.35..0.7);
    let waves = [0; 24].map(|_| [0; 3].map(|_| normal(random)));
    Box::new(move |[x, y]| {
        let wave = |[a, b, phase]: &[f64; 3]| ((a * x + b * y) / length + TAU * phase).cos();
        0.12 * waves.iter().map(wave).sum::<f64>()
    })
}
