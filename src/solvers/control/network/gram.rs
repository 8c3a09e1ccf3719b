//! The Gram operator `G = E 𝒥ᵀH𝒥`, and conjugate gradients with it. Neither forms a matrix.
//!
//! `H` is recorded as a sum of squares of the flow's variables, so `G v` is one forward sweep of the
//! tape and one backward.

use super::flow::{Flow, Result, constant, converted, upload};
use super::layout::Layout;
use crate::compute::tape::{self, Array, Calculus, Tape, Var, View};
use crate::math::linalg::Matrix;
use std::borrow::{Borrow, BorrowMut};
use wasserflow_core::Element;
use wasserflow_core::backend::Reals;

fn whole<D: Calculus>(buffer: &Reals<D>) -> View {
    View::dense(1, D::length(buffer))
}

/// `to += scale from`.
fn add<D: Calculus>(on: &mut D, scale: f64, from: &Reals<D>, to: &mut Array<D>) -> Result<()> {
    let all = whole::<D>(from);
    on.add(
        D::Real::of(scale),
        (from, all),
        None,
        (to.borrow_mut(), all),
    )
}

/// `to = scale from`.
fn set<D: Calculus>(on: &mut D, scale: f64, from: &Reals<D>, to: &mut Array<D>) -> Result<()> {
    on.clear(to.borrow_mut())?;
    add(on, scale, from, to)
}

fn dot<D: Calculus>(on: &mut D, a: &Array<D>, b: &Array<D>) -> Result<f64> {
    let (all, mut sum) = (whole::<D>(a.borrow()), on.zeros::<D::Real>(1)?);
    let to = (sum.borrow_mut(), View::dense(1, 1));
    on.add(
        D::Real::of(1.0),
        (a.borrow(), all),
        Some((b.borrow(), all)),
        to,
    )?;
    Ok(on.read::<D::Real>(sum.borrow())?[0].to())
}

/// The squared distance between each particle and its twin.
fn twin_distances(cloud: &Matrix) -> Vec<f64> {
    let pairs = cloud.width / 2;
    (0..pairs)
        .map(|i| {
            cloud
                .rows()
                .map(|row| (row[i] - row[pairs + i]).powi(2))
                .sum()
        })
        .collect()
}

pub(super) struct Gram<D: Calculus> {
    parameters: Var,
    /// Each variable with its weight, and room for its tangent.
    squares: Vec<(Var, f64, Array<D>)>,
}

impl<D: Calculus> Gram<D> {
    /// The time Laplacian alone: `Σ_k h_k E |δf_k|²`, with these `masses` in the variables.
    pub fn kinetic(
        tape: &mut Tape<'_, D>,
        flow: &Flow,
        layout: &Layout,
        masses: &[f64],
    ) -> Result<Self> {
        let mut gram = Self {
            parameters: flow.parameters,
            squares: Vec::new(),
        };
        for (k, &f) in flow.velocities.iter().enumerate() {
            let h = layout.step(k);
            match masses.iter().all(|&mass| mass == 1.0) {
                true => gram.add_square(tape, h, f)?,
                false => {
                    let curvature =
                        Matrix::from_fn(layout.dim, f.view.sizes[1], |j, _| h * masses[j]);
                    gram.add_diagonal(tape, &curvature, f)?;
                }
            }
        }
        Ok(gram)
    }

    /// Adds `weight |δx|²`, averaged over the columns.
    pub fn add_square(
        &mut self,
        tape: &mut Tape<'_, D>,
        weight: f64,
        x: tape::Matrix,
    ) -> Result<()> {
        let [rows, columns] = x.view.sizes;
        let room = tape.device().zeros(rows * columns)?;
        self.squares.push((x.var, weight / columns as f64, room));
        Ok(())
    }

    /// Adds `E |root δx|²`.
    pub fn add_curvature(
        &mut self,
        tape: &mut Tape<'_, D>,
        root: &Matrix,
        x: tape::Matrix,
    ) -> Result<()> {
        let factor = constant(tape, root)?;
        let image = tape.sum(root.height(), x.view.sizes[1], &[factor.dot(x)])?;
        self.add_square(tape, 1.0, image)
    }

    /// Adds `E Σ_j curvature_j δx_j²`, where each particle has its own curvatures.
    pub fn add_diagonal(
        &mut self,
        tape: &mut Tape<'_, D>,
        curvature: &Matrix,
        x: tape::Matrix,
    ) -> Result<()> {
        let roots = Matrix {
            values: curvature.values.iter().map(|c| c.sqrt()).collect(),
            ..*curvature
        };
        let factor = constant(tape, &roots)?;
        let image = tape.sum(roots.height(), roots.width, &[factor.times(x)])?;
        self.add_square(tape, 1.0, image)
    }

    /// Adds the second variation of `weight · KL(· ‖ cloud)` for a Gaussian cloud of twins.
    ///
    /// With the whitened variation `w = M y + r`, it is `½ |M + Mᵀ|² + E |r|² + E |∇r|²`, or less.
    /// So a rotation is free, and a ripple is dear. The twins' difference stands for `∇r`, and has a
    /// weight of its own. `white` holds `y`, and `start` the same at time zero.
    pub fn add_entropy(
        &mut self,
        tape: &mut Tape<'_, D>,
        [weight, ripple_weight]: [f64; 2],
        [whitener, white, start]: [&Matrix; 3],
        x: tape::Matrix,
    ) -> Result<()> {
        let [dim, count] = x.view.sizes;
        let (whitener, y) = (constant(tape, whitener)?, constant(tape, white)?);
        let w = tape.sum(dim, count, &[whitener.dot(x)])?;
        let m = tape.sum(dim, dim, &[w.dot(y.t()).scaled(1.0 / count as f64)])?;
        let strain = tape.sum(dim, dim, &[m.into(), m.t().into()])?;
        let rest = tape.sum(dim, count, &[w.into(), m.dot(y).scaled(-1.0)])?;
        // Twins that the flow has pressed together feel a ripple more.
        let ([now, then], pairs) = ([white, start].map(twin_distances), count / 2);
        let usual = then.iter().sum::<f64>() / (pairs * dim) as f64;
        let nearness = Matrix::from_fn(1, pairs, |_, i| {
            (then[i] / (usual * now[i] + 1e-4 * usual * then[i] + 1e-30)).sqrt()
        });
        let nearness = constant(tape, &nearness)?;
        let halves = [
            rest.columns(0..pairs).times(nearness),
            rest.columns(pairs..count).times(nearness).scaled(-1.0),
        ];
        let ripple = tape.sum(dim, pairs, &halves)?;
        self.add_square(tape, 0.5 * weight * dim as f64, strain)?;
        self.add_square(tape, weight, rest)?;
        self.add_square(tape, ripple_weight, ripple)
    }

    /// `out = G v`.
    pub fn apply(
        &mut self,
        tape: &mut Tape<'_, D>,
        v: &Array<D>,
        out: &mut Array<D>,
    ) -> Result<()> {
        tape.push(&[(self.parameters, v.borrow())])?;
        for (var, weight, room) in &mut self.squares {
            let (on, tangent) = tape.derivative(*var)?;
            set(on, *weight, tangent, room)?;
        }
        let seeds = self
            .squares
            .iter()
            .map(|(var, _, room)| (*var, room.borrow()));
        tape.pull(&seeds.collect::<Vec<_>>())?;
        let (on, image) = tape.derivative(self.parameters)?;
        set(on, 1.0, image, out)
    }

    /// Solves `(G + damping P) x = b` to a relative residual of `tolerance`, in at most `cap`
    /// products. `blocks` make up the preconditioner `P⁻¹`.
    pub fn solve(
        &mut self,
        tape: &mut Tape<'_, D>,
        blocks: &mut [Block<D>],
        b: &[f64],
        damping: f64,
        (tolerance, cap): (f64, usize),
    ) -> Result<Vec<f64>> {
        let on = tape.device();
        let mut residual = upload(on, b)?;
        let mut zeros = || on.zeros::<D::Real>(b.len());
        let (mut x, mut direction, mut image) = (zeros()?, zeros()?, zeros()?);
        // `metric` is `P direction`, which obeys the recurrence of `direction`, so `P` is not needed.
        let (mut metric, mut next) = (zeros()?, zeros()?);
        let (mut first, mut before) = (0.0, f64::INFINITY);
        for round in 0..cap {
            let on = tape.device();
            on.clear(next.borrow_mut())?;
            blocks
                .iter_mut()
                .try_for_each(|block| block.apply(on, &residual, &mut next))?;
            let size = dot(on, &residual, &next)?;
            if round == 0 {
                first = size;
            }
            if !size.is_finite() || size <= tolerance * tolerance * first {
                break;
            }
            add(on, size / before, direction.borrow(), &mut next)?;
            std::mem::swap(&mut direction, &mut next);
            set(on, size / before, metric.borrow(), &mut next)?;
            add(on, 1.0, residual.borrow(), &mut next)?;
            std::mem::swap(&mut metric, &mut next);
            before = size;

            self.apply(tape, &direction, &mut image)?;
            let on = tape.device();
            add(on, damping, metric.borrow(), &mut image)?;
            let length = size / dot(on, &direction, &image)?;
            if !(length.is_finite() && length > 0.0) {
                break;
            }
            add(on, length, direction.borrow(), &mut x)?;
            add(on, -length, image.borrow(), &mut residual)?;
        }
        Ok(converted(&tape.device().read::<D::Real>(x.borrow())?))
    }
}

/// `Θ ↦ left Θ right`, for a matrix `Θ` whose columns lie in several `parts` of the parameters.
pub(super) struct Block<D: Calculus> {
    parts: Vec<View>,
    sizes: [usize; 2],
    left: Array<D>,
    right: Array<D>,
    room: Array<D>,
}

impl<D: Calculus> Block<D> {
    pub fn new(on: &mut D, parts: Vec<View>, left: &Matrix, right: &Matrix) -> Result<Self> {
        Ok(Self {
            parts,
            sizes: [left.width, right.width],
            left: upload(on, &left.values)?,
            right: upload(on, &right.values)?,
            room: on.zeros(left.width * right.width)?,
        })
    }

    fn apply(&mut self, on: &mut D, from: &Array<D>, to: &mut Array<D>) -> Result<()> {
        let ([rows, columns], one) = (self.sizes, D::Real::of(1.0));
        let [left, room, right] =
            [(rows, rows), (rows, columns), (columns, columns)].map(|(m, n)| View::dense(m, n));
        let parts = self.parts.iter().scan(0, |end, &part| {
            *end += part.sizes[1];
            Some((part, *end - part.sizes[1]..*end))
        });
        on.clear(self.room.borrow_mut())?;
        for (part, range) in parts.clone() {
            let room = (self.room.borrow_mut(), room.columns(range));
            on.add_product(one, (self.left.borrow(), left), (from.borrow(), part), room)?;
        }
        for (part, range) in parts {
            let right = (self.right.borrow(), right.columns(range));
            on.add_product(
                one,
                (self.room.borrow(), room),
                right,
                (to.borrow_mut(), part),
            )?;
        }
        Ok(())
    }
}
