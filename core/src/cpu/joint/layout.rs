//! How a cloud is laid out in tiles, and the bounds that decide how each pair of them is summed.

use super::order::{index, left_tiles};
use super::powers;
use crate::Shape;
use crate::cpu::executor::{Arena, Fork, Per, Split, for_each};
use crate::cpu::softmax::negligible;
use crate::cpu::tile::{Row, TILE};
use crate::cpu::{Job, Tuned};
use core::f64::consts::LOG2_E;
use fearless_simd::Level;

/// The widest range of biases, in bits, that the symmetric sum takes. Products of a kernel value,
/// a weight and a coordinate then stay clear of both overflow and subnormals.
pub fn bias_range<T: Tuned>() -> f64 {
    T::MAX_POWER / 4.0
}

/// The symmetric sum rounds at the size of a tile, so it takes tiles that reach at most this many
/// kernel widths from their centres. That loses five bits at the worst.
const REACH: f64 = 32.0;

/// What is decided once for a whole cloud.
#[derive(Clone, Copy)]
pub struct Plan {
    pub level: Level,
    pub shape: Shape,
    /// Bits of logit for a unit of squared distance.
    pub scale: f64,
    /// Weights this many bits under a particle's own are dropped.
    pub cutoff: f64,
    /// Whether the working precision has the range for distances of about a kernel width.
    pub in_range: bool,
    /// Whether centred dot products are accurate and every pair of tiles can be summed symmetrically.
    pub compact: bool,
    /// The logit that a compact cloud measures all its weights and sums from.
    pub reference: f64,
}

/// The least and greatest of some numbers.
#[inline(always)]
fn extent<T: Tuned>(values: &[T]) -> [T; 2] {
    // Eight running extremes hide the latency of a comparison.
    let (mut low, mut high) = ([values[0]; 8], [values[0]; 8]);
    let (runs, rest) = values.as_chunks::<8>();
    let mut absorb = |run: &[T]| {
        for ((low, high), &x) in low.iter_mut().zip(&mut high).zip(run) {
            (*low, *high) = (x.if_less(*low, x, *low), high.if_less(x, x, *high));
        }
    };
    runs.iter().for_each(|run| absorb(run));
    absorb(rest);
    let low = low.iter().fold(low[0], |low, &x| x.if_less(low, x, low));
    [
        low,
        high.iter()
            .fold(high[0], |high, &x| high.if_less(x, x, high)),
    ]
}

impl Plan {
    /// Also leaves the cloud's rough mean in `mean`.
    pub fn new<T: Tuned>(level: Level, job: &Job<'_, T>, mean: &mut [T]) -> Self {
        let shape = job.spec.shape;
        let scale = job.spec.sharpness.to::<f64>() * LOG2_E;
        let limit = libm::scalbn(1.0, bias_range::<T>() as i32);
        let in_range = scale < limit && scale * limit > 1.0;

        let first = &job.cloud[..shape.dim];
        let sample = job
            .cloud
            .chunks_exact(shape.dim)
            .step_by(shape.rows.div_ceil(16));
        let share = T::of(1.0 / sample.len() as f64);
        mean.fill(T::zero());
        for particle in sample {
            for ((mean, &x), &first) in mean.iter_mut().zip(particle).zip(first) {
                *mean += (x - first) * share;
            }
        }
        mean.iter_mut()
            .zip(first)
            .for_each(|(mean, &first)| *mean += first);

        // A dot product loses one rounding of `scale |z|²` in the logit.
        let radius = T::of(f64::from(T::DIGITS) / scale);
        let near = |particle: &[T]| squared_distance(particle, mean) <= radius;
        let [low, high] = extent(job.bias);
        let compact = in_range
            && scale * (high - low) <= bias_range::<T>()
            && job.cloud.chunks_exact(shape.dim).all(near);
        Self {
            level,
            shape,
            scale,
            cutoff: negligible::<T>(shape.rows),
            in_range,
            compact,
            reference: scale * f64::midpoint(low, high),
        }
    }
}

#[inline(always)]
fn squared_distance<T: Tuned>(a: &[T], b: &[T]) -> T {
    let square = |(&a, &b): (&T, &T)| (a - b) * (a - b);
    let ((a_runs, a), (b_runs, b)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sum: T = a.iter().zip(b).map(square).sum();
    if !a_runs.is_empty() {
        let mut sums = [T::zero(); 8];
        for (a, b) in a_runs.iter().zip(b_runs) {
            sums.iter_mut()
                .zip(a.iter().zip(b))
                .for_each(|(sum, pair)| *sum += square(pair));
        }
        sum += sums.iter().sum::<T>();
    }
    sum
}

/// A box around some particles: the least and greatest own logit, then of each coordinate.
pub type Bounds = [[f64; 2]];

/// Scratch memory. Everything but `place` is in tile order.
pub struct Buffers<'a, T> {
    pub mean: &'a mut [T],
    /// The particle at each place, as an entry of [`super::order`].
    pub order: &'a mut [u64],
    /// The place of each particle.
    pub place: &'a mut [u32],
    /// The logit of each particle's attention to itself.
    pub own_logits: &'a mut [Row<f64>],
    pub peaks: &'a mut [Row<f64>],
    pub sums: &'a mut [Row<T>],
    pub points: &'a mut [Row<T>],
    /// [`Tile::values`], and at the end each particle's results.
    pub values: &'a mut [Row<T>],
    centres: &'a mut [T],
    summaries: &'a mut [[f64; 3]],
    boxes: &'a mut Bounds,
}

/// The fixed side of a cloud in tiles.
pub struct Tiles<'a, T> {
    pub plan: Plan,
    own_logits: &'a [Row<f64>],
    points: &'a [Row<T>],
    values: &'a [Row<T>],
    centres: &'a [T],
    summaries: &'a [[f64; 3]],
    boxes: &'a Bounds,
}

/// One tile of [`Tiles`].
pub struct Tile<'a, T> {
    /// The lanes that hold particles. The rest repeat the last.
    pub count: usize,
    /// A row a coordinate; centred if the cloud is compact.
    pub points: &'a [Row<T>],
    pub own_logits: &'a Row<f64>,
    /// The row `w = 2^(bias - reference)`, then a row `w (z - centre)` a coordinate.
    pub values: &'a [Row<T>],
    pub centre: &'a [T],
    /// This and the rest mean nothing in a compact cloud.
    pub reference: f64,
    /// Whether the tile is small enough for the symmetric sum.
    pub tight: bool,
    /// Whether no difference from another such tile's points can overflow.
    pub subtractable: bool,
}

/// Running sums of a run of tiles, in units of `2^peak` for each particle: the total weight, then
/// the weighted shift in each coordinate. A compact cloud sums centred positions, not shifts.
pub type Sums<'a, T> = (Per<'a, Row<f64>>, Per<'a, Row<T>>);

impl<'a, T: Tuned> Buffers<'a, T> {
    pub fn carve(arena: &mut Arena<'a>, Shape { rows, dim }: Shape) -> Self {
        let tiles = rows.div_ceil(TILE);
        Self {
            mean: arena.take(1, dim),
            order: arena.take(rows, 1),
            place: arena.take(rows, 1),
            own_logits: arena.take(tiles, 1),
            peaks: arena.take(tiles, 1),
            sums: arena.take(tiles, dim + 1),
            points: arena.take(tiles, dim),
            values: arena.take(tiles, dim + 1),
            centres: arena.take(tiles, dim),
            summaries: arena.take(tiles, 1),
            boxes: arena.take(2 * tiles - 1, dim + 1),
        }
    }

    /// Lays the cloud out in the order of `self.order`, and clears the sums.
    pub fn fill(&mut self, fork: &dyn Fork, plan: Plan, job: &Job<'_, T>) {
        let (dim, tiles) = (plan.shape.dim, self.peaks.len());
        let (order, mean) = (&*self.order, &*self.mean);
        let fixed = (Per(self.points, dim), Per(self.values, dim + 1));
        let summary = (Per(self.centres, dim), Per(self.summaries, 1));
        let logits = (Per(self.own_logits, 1), Per(self.peaks, 1));
        let buffers = ((fixed, summary), (logits, Per(self.sums, dim + 1)));
        for_each(
            fork,
            0..tiles,
            2 * TILE * (dim + 4),
            buffers,
            &|tile, buffers| {
                let (((points, values), (centre, summary)), ((own, peak), sums)) = buffers;
                let (points, centre, own) = (points.0, centre.0, &mut own.0[0]);
                for lane in 0..TILE {
                    let particle = index(order[(tile * TILE + lane).min(order.len() - 1)]);
                    own[lane] = plan.scale * job.bias[particle];
                    for (row, &x) in points.iter_mut().zip(&job.cloud[particle * dim..]) {
                        row[lane] = x;
                    }
                }
                if plan.compact {
                    let bias = centre_on_mean(plan.scale, mean, points, centre, own);
                    weigh(plan, &bias, plan.reference, points, centre, values.0);
                    peak.0[0] = [plan.reference; TILE];
                } else {
                    let ([low, high], [reach, size]) = (extent(own), centre_on_box(points, centre));
                    let reference = f64::midpoint(low, high);
                    weigh(plan, own, reference, points, centre, values.0);
                    (summary.0[0], peak.0[0]) = ([reference, reach, size], *own);
                }
                sums.0.fill([T::zero(); TILE]);
            },
        );
        if !plan.compact {
            enclose(self.own_logits, self.points, self.boxes);
        }
    }

    pub fn lend(&mut self, plan: Plan) -> (Tiles<'_, T>, Sums<'_, T>) {
        let tiles = Tiles {
            plan,
            own_logits: self.own_logits,
            points: self.points,
            values: self.values,
            centres: self.centres,
            summaries: self.summaries,
            boxes: self.boxes,
        };
        (
            tiles,
            (Per(self.peaks, 1), Per(self.sums, plan.shape.dim + 1)),
        )
    }
}

/// Moves a compact cloud's tile to the cloud's mean, and returns its keys' biases.
///
/// Of `-|z_i - z_l|²`, the part `-|z_l|²` joins the bias, and `-|z_i|²` is the same for a whole
/// softmax and is left out.
fn centre_on_mean<T: Tuned>(
    scale: f64,
    mean: &[T],
    points: &mut [Row<T>],
    centre: &mut [T],
    own_logits: &mut Row<f64>,
) -> Row<f64> {
    centre.fill(T::zero());
    let mut norms = [T::zero(); TILE];
    for (row, &mean) in points.iter_mut().zip(mean) {
        for (x, norm) in row.iter_mut().zip(&mut norms) {
            *x -= mean;
            *norm += *x * *x;
        }
    }
    let mut bias = *own_logits;
    for ((bias, own), norm) in bias.iter_mut().zip(own_logits).zip(norms) {
        *bias -= scale * norm.to::<f64>();
        *own += scale * norm.to::<f64>();
    }
    bias
}

/// Finds the centre of a tile's box, and returns the longest half-side and the largest coordinate.
fn centre_on_box<T: Tuned>(points: &[Row<T>], centre: &mut [T]) -> [f64; 2] {
    let (mut reach, mut size) = (0.0_f64, 0.0_f64);
    for (row, centre) in points.iter().zip(centre) {
        let [low, high] = extent(row).map(|x| x.to::<f64>() / 2.0);
        *centre = T::of(low + high);
        (reach, size) = (reach.max(high - low), size.max(2.0 * high.max(-low)));
    }
    [reach, size]
}

/// Fills [`Tile::values`].
fn weigh<T: Tuned>(
    plan: Plan,
    bias: &Row<f64>,
    reference: f64,
    points: &[Row<T>],
    centre: &[T],
    values: &mut [Row<T>],
) {
    // A range that overflows here also keeps the tile out of the symmetric sum.
    let mut weights = bias.map(|bias| T::of(bias - reference));
    powers(plan.level, &mut weights);
    values[0] = weights;
    for ((value, row), &centre) in values[1..].iter_mut().zip(points).zip(centre) {
        for ((value, &x), weight) in value.iter_mut().zip(row).zip(weights) {
            *value = weight * (x - centre);
        }
    }
}

/// Fills the boxes of a subtree: its root's, then its left child's subtree, then its right's.
fn enclose<T: Tuned>(own_logits: &[Row<f64>], points: &[Row<T>], boxes: &mut Bounds) {
    let dim = points.len() / own_logits.len();
    let (root, children) = boxes.split_at_mut(dim + 1);
    if let [own_logits] = own_logits {
        root[0] = extent(own_logits);
        for (side, row) in root[1..].iter_mut().zip(points) {
            *side = extent(row).map(T::to);
        }
        return;
    }
    let tiles = left_tiles(own_logits.len());
    let (Per(left, _), Per(right, _)) = Per(children, dim + 1).split(2 * tiles - 1);
    enclose(&own_logits[..tiles], &points[..tiles * dim], left);
    enclose(&own_logits[tiles..], &points[tiles * dim..], right);
    for ((side, left), right) in root.iter_mut().zip(left).zip(right) {
        *side = [left[0].min(right[0]), left[1].max(right[1])];
    }
}

impl<T: Tuned> Tiles<'_, T> {
    pub fn tile(&self, index: usize) -> Tile<'_, T> {
        let Shape { rows, dim } = self.plan.shape;
        let [reference, reach, size] = self.summaries[index];
        Tile {
            count: TILE.min(rows - index * TILE),
            points: &self.points[index * dim..][..dim],
            own_logits: &self.own_logits[index],
            values: &self.values[index * (dim + 1)..][..=dim],
            centre: &self.centres[index * dim..][..dim],
            reference,
            tight: self.plan.in_range && self.plan.scale * reach * reach <= REACH * REACH,
            subtractable: size < T::max_value().to::<f64>() / 2.0,
        }
    }

    /// The box of a node of the tree. A compact cloud has none.
    pub fn bounds(&self, node: usize) -> &Bounds {
        let sides = self.plan.shape.dim + 1;
        &self.boxes[node * sides..][..sides]
    }
}
