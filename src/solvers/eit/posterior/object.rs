//! An object: a closed outline, and one conductivity inside it.
//!
//! The outline is `z(t) = c + r (e^{it} + Σ a_k e^{ikt})` in the complex plane. The term `k = -1`
//! stretches a circle, `-2` and `-3` give it three and four corners, and `2` bends it. Every
//! parameter is scaled to a standard normal prior; the `a_k` are then multiplied by a roughness.

use crate::solvers::eit::Point;
use crate::solvers::eit::geometry::body::Triangle;
use std::f64::consts::{PI, TAU};
use std::sync::LazyLock;

const HARMONICS: [f64; 9] = [-1.0, -2.0, -3.0, -4.0, -5.0, 2.0, 3.0, 4.0, 5.0];
/// The centre's two parameters come first, then these, and the `a_k` are the last.
pub const RADIUS: usize = 2;
pub const CONTRAST: usize = 3;
pub const SHAPE: usize = 4;
pub const PARAMETERS: usize = SHAPE + 2 * HARMONICS.len();
const VERTICES: usize = 40;

/// The sd of a coordinate of a point that is uniform in the unit disc.
const CENTRE_SD: f64 = 0.5;
/// Nine radii in ten are between 0.1 and 0.4 of the body's.
const RADIUS_MEDIAN: f64 = 0.2;
const RADIUS_SD: f64 = 0.42;
/// Each part of `a_k` has this sd over `|k|`. A triangle has `a₋₂ = 0.25`, and a 2:1 ellipse `a₋₁ = 0.33`.
const SHAPE_SD: f64 = 0.2;
/// `|log(σ/σ₀)|` is `1.6 softplus(1.5 + 1.6 u)`: nine ratios in ten are between 1.6 and 700, and
/// the lower tail reaches any faint change.
const CONTRAST_SCALE: f64 = 1.6;
const CONTRAST_SHIFT: f64 = 1.5;
/// No reading tells a larger log ratio from this one.
const MOST_CONTRAST: f64 = 14.0;
/// A triangle is partly covered within this many times the root of its area from an outline.
const RAMP: f64 = 0.8;
/// The roughness before any data.
pub const ROUGHNESS: f64 = 0.7;

/// At each vertex, `e^{it}` and then each `e^{ikt}` times its sd.
static WAVES: LazyLock<[[Point; 1 + HARMONICS.len()]; VERTICES]> = LazyLock::new(|| {
    std::array::from_fn(|vertex| {
        std::array::from_fn(|term| {
            let k = term.checked_sub(1).map_or(1.0, |term| HARMONICS[term]);
            let size = if term == 0 { 1.0 } else { SHAPE_SD / k.abs() };
            let (sin, cos) = (k * TAU * vertex as f64 / VERTICES as f64).sin_cos();
            [size * cos, size * sin]
        })
    })
});

#[derive(Clone, Copy, Debug)]
pub struct Object {
    /// 1 if it conducts better than the background, and -1 if worse.
    pub sign: f64,
    pub parameters: [f64; PARAMETERS],
    /// The prior sd of the shape's parameters.
    pub roughness: f64,
}

impl Object {
    /// A disc with this `log(σ/σ₀)`.
    pub fn disc(centre: Point, radius: f64, contrast: f64) -> Self {
        let mut parameters = [0.0; PARAMETERS];
        let lifted = (contrast.abs().max(1e-12) / CONTRAST_SCALE).exp_m1().ln();
        parameters[..SHAPE].copy_from_slice(&[
            centre[0] / CENTRE_SD,
            centre[1] / CENTRE_SD,
            (radius / RADIUS_MEDIAN).ln() / RADIUS_SD,
            (lifted - CONTRAST_SHIFT) / CONTRAST_SCALE,
        ]);
        Self {
            sign: contrast.signum(),
            parameters,
            roughness: ROUGHNESS,
        }
    }

    /// The same, drawn out along `direction` so that `|a₋₁|` is `amount`.
    pub fn stretched(mut self, direction: Point, amount: f64) -> Self {
        let (sin, cos) = (2.0 * direction[1].atan2(direction[0])).sin_cos();
        self.parameters[SHAPE..][..2].copy_from_slice(&[cos, sin].map(|x| x * amount / SHAPE_SD));
        self
    }

    /// The angle of its longest axis.
    pub fn axis(&self) -> f64 {
        0.5 * self.parameters[SHAPE + 1].atan2(self.parameters[SHAPE])
    }

    pub fn centre(&self) -> Point {
        [0, 1].map(|axis| CENTRE_SD * self.parameters[axis])
    }

    pub fn radius(&self) -> f64 {
        RADIUS_MEDIAN * (RADIUS_SD * self.parameters[RADIUS]).exp()
    }

    /// `log(σ/σ₀)`, and its derivative by its parameter.
    pub fn contrast(&self) -> [f64; 2] {
        let odds = (CONTRAST_SHIFT + CONTRAST_SCALE * self.parameters[CONTRAST]).exp();
        let size = (CONTRAST_SCALE * odds.ln_1p()).min(MOST_CONTRAST);
        [size, CONTRAST_SCALE * CONTRAST_SCALE / (1.0 + odds.recip())].map(|x| self.sign * x)
    }

    pub fn area(&self) -> f64 {
        let terms = self.parameters[SHAPE..]
            .as_chunks::<2>()
            .0
            .iter()
            .zip(HARMONICS);
        let extra: f64 = terms
            .map(|([a, b], k)| (a * a + b * b) * SHAPE_SD * SHAPE_SD / k)
            .sum();
        PI * self.radius().powi(2) * (1.0 + extra).max(0.2)
    }

    /// Adds `step` to the parameters. The readings fix the area times `tanh(contrast/2)` far better
    /// than either, so the radius is corrected for that product to change only to first order.
    pub fn moved(&self, step: &[f64]) -> Self {
        const SMALL: f64 = 1e-4;
        let along = |share: f64| {
            let parameters = std::array::from_fn(|k| self.parameters[k] + share * step[k]);
            let moved = Self {
                parameters,
                ..*self
            };
            (
                moved,
                (moved.area() * (0.5 * moved.contrast()[0].abs()).tanh()).ln(),
            )
        };
        let [(_, here), (_, near), (mut moved, there)] = [0.0, SMALL, 1.0].map(along);
        moved.parameters[RADIUS] += (here + (near - here) / SMALL - there) / (2.0 * RADIUS_SD);
        moved
    }

    pub fn outline(&self) -> Outline {
        let (centre, radius) = (self.centre(), self.radius());
        let vertex = |waves: &[Point; _]| {
            let mut sum: Point = waves[0];
            for ([a, b], [cos, sin]) in self.parameters[SHAPE..]
                .as_chunks()
                .0
                .iter()
                .zip(&waves[1..])
            {
                sum = [sum[0] + a * cos - b * sin, sum[1] + a * sin + b * cos];
            }
            [0, 1].map(|axis| centre[axis] + radius * sum[axis])
        };
        let vertices = WAVES.each_ref().map(vertex);
        let mut outline = Outline {
            centre,
            radius,
            vertices,
            reach: [0.0; 2],
        };
        let farthest = vertices
            .iter()
            .map(|&v| length(less(v, centre)))
            .fold(0.0, f64::max);
        let nearest = if outline.winds_round(centre) {
            length(outline.nearest(centre).1)
        } else {
            f64::NEG_INFINITY
        };
        outline.reach = [nearest, farthest];
        outline
    }
}

fn less(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

fn length([x, y]: Point) -> f64 {
    (x * x + y * y).sqrt()
}

/// An object's polygon, anticlockwise.
pub struct Outline {
    centre: Point,
    radius: f64,
    vertices: [Point; VERTICES],
    /// Points nearer the centre than the first are inside, and those beyond the second are outside.
    reach: [f64; 2],
}

/// The share of a triangle that an object covers. If that is only a part, also its derivatives.
pub struct Cover {
    pub triangle: usize,
    pub share: f64,
    pub slopes: Option<Box<[f64; PARAMETERS]>>,
}

impl Outline {
    fn sides(&self) -> impl Iterator<Item = (Point, Point)> {
        (0..VERTICES).map(|k| (self.vertices[k], self.vertices[(k + 1) % VERTICES]))
    }

    fn winds_round(&self, [x, y]: Point) -> bool {
        // With no branch, the compiler can take several sides at once.
        let turn = |a: Point, b: Point| {
            let left = (b[0] - a[0]) * (y - a[1]) > (x - a[0]) * (b[1] - a[1]);
            let (from_below, to_below) = (a[1] <= y, b[1] <= y);
            i64::from(from_below & !to_below & left) - i64::from(!from_below & to_below & !left)
        };
        let turns = self.vertices.array_windows().map(|&[a, b]| turn(a, b));
        turns.sum::<i64>() + turn(self.vertices[VERTICES - 1], self.vertices[0]) > 0
    }

    pub fn holds(&self, point: Point) -> bool {
        let [x, y] = less(point, self.centre);
        let (apart, [near, far]) = (x * x + y * y, self.reach.map(|r| r * r.abs()));
        apart < near || (apart < far && self.winds_round(point))
    }

    /// Where the outline is nearest `point`, counted in sides, and the way there.
    fn nearest(&self, point: Point) -> (f64, Point) {
        let mut best = (f64::INFINITY, 0.0, [0.0; 2]);
        for (k, (a, b)) in self.sides().enumerate() {
            let ([x, y], [dx, dy]) = (less(a, point), less(b, a));
            let along = (-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-30)).clamp(0.0, 1.0);
            let way = [x + along * dx, y + along * dy];
            let square = way[0] * way[0] + way[1] * way[1];
            if square < best.0 {
                best = (square, k as f64 + along, way);
            }
        }
        (best.1, best.2)
    }

    /// The triangles that it touches. A share is a smooth step in the centroid's distance from the
    /// outline, about as wide as the exact share is for a straight edge.
    pub fn cover(&self, triangles: &[Triangle]) -> Vec<Cover> {
        let cover = |(at, triangle): (usize, &Triangle)| {
            let (width, apart) = (
                RAMP * triangle.area.sqrt(),
                length(less(triangle.centroid, self.centre)),
            );
            let whole = Cover {
                triangle: at,
                share: 1.0,
                slopes: None,
            };
            if apart > self.reach[1] + width || apart < self.reach[0] - width {
                return (apart < self.reach[0]).then_some(whole);
            }
            let (place, way) = self.nearest(triangle.centroid);
            let depth = if self.winds_round(triangle.centroid) {
                length(way)
            } else {
                -length(way)
            };
            let s = depth / width;
            if s.abs() >= 1.0 {
                return (s > 0.0).then_some(whole);
            }
            let rate = 0.75 * (1.0 - s * s) / width;
            let push = way.map(|x| if depth == 0.0 { 0.0 } else { rate * x / depth });
            Some(Cover {
                triangle: at,
                share: 0.5 + s * (0.75 - 0.25 * s * s),
                slopes: Some(Box::new(self.motion(place, push))),
            })
        };
        triangles.iter().enumerate().filter_map(cover).collect()
    }

    /// How fast each parameter moves the outline at `place` along `direction`.
    fn motion(&self, place: f64, [x, y]: Point) -> [f64; PARAMETERS] {
        let mut slopes = [0.0; PARAMETERS];
        slopes[..2].copy_from_slice(&[CENTRE_SD * x, CENTRE_SD * y]);
        for (vertex, share) in [
            (place as usize, 1.0 - place.fract()),
            (place as usize + 1, place.fract()),
        ] {
            let arm = less(self.vertices[vertex % VERTICES], self.centre);
            slopes[RADIUS] += share * RADIUS_SD * (arm[0] * x + arm[1] * y);
            for ([a, b], [cos, sin]) in slopes[SHAPE..]
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(&WAVES[vertex % VERTICES][1..])
            {
                *a += share * self.radius * (cos * x + sin * y);
                *b += share * self.radius * (cos * y - sin * x);
            }
        }
        slopes
    }
}
