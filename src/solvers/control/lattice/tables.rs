//! A feedback law given by its velocities on a grid at each of several times.

use super::grid::{Axis, Frame, Grid, MAX_DIM};
use crate::solvers::control::mesh::locate;
use serde::{Deserialize, Serialize};
use std::array::from_fn;

/// A velocity, and its derivative: a row a component, a column a variable.
#[derive(Clone, Copy, Default)]
pub(crate) struct Jet {
    pub velocity: [f64; MAX_DIM],
    pub jacobian: [[f64; MAX_DIM]; MAX_DIM],
}

impl Jet {
    /// `I + h ∇v`.
    pub fn stretch(&self, h: f64) -> [[f64; MAX_DIM]; MAX_DIM] {
        from_fn(|a| from_fn(|b| f64::from(a == b) + h * self.jacobian[a][b]))
    }
}

pub(super) fn determinant([a, b, c]: [[f64; MAX_DIM]; MAX_DIM]) -> f64 {
    a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
}

/// The gains and shifts that leave a point where it is.
const UNMOVED: [[f64; 2]; MAX_DIM] = [[1.0, 0.0]; MAX_DIM];

/// The velocities at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub grid: Grid,
    /// Where the population is.
    pub frame: Frame,
    /// A row a node. They are stored apart from the rest.
    #[serde(skip)]
    pub velocities: Vec<f32>,
}

impl Table {
    /// Adds `weight` times the multilinear interpolant, at `gain x + shift` in each variable.
    /// Outside the box it is the value at the nearest face.
    #[inline(always)]
    fn add<const D: usize>(
        &self,
        x: &[f64],
        place: &[[f64; 2]; MAX_DIM],
        weight: f64,
        to: &mut Jet,
    ) {
        let (mut first, mut stride) = (0, D);
        let (mut strides, mut shares, mut rates) = ([0; D], [0.0; D], [0.0; D]);
        for a in (0..D).rev() {
            let (axis, [gain, shift]) = (self.grid.0[a], place[a]);
            let (cell, t) = axis.cell(gain * x[a] + shift);
            shares[a] = t.clamp(0.0, 1.0);
            rates[a] = if shares[a] == t {
                gain / axis.step
            } else {
                0.0
            };
            (first, strides[a]) = (first + cell * stride, stride);
            stride *= axis.count;
        }
        for corner in 0..1 << D {
            let upper = |a: usize| corner >> a & 1 == 1;
            let share = |a: usize| if upper(a) { shares[a] } else { 1.0 - shares[a] };
            let rate = |a: usize| if upper(a) { rates[a] } else { -rates[a] };
            let at = (0..D).fold(first, |at, a| at + usize::from(upper(a)) * strides[a]);
            let whole = (0..D).fold(weight, |product, a| product * share(a));
            let slopes: [f64; D] = from_fn(|b| {
                (0..D).fold(weight, |product, a| {
                    product * if a == b { rate(a) } else { share(a) }
                })
            });
            for (i, &value) in self.velocities[at..at + D].iter().enumerate() {
                to.velocity[i] += whole * f64::from(value);
                (0..D).for_each(|b| to.jacobian[i][b] += slopes[b] * f64::from(value));
            }
        }
    }

    fn at(&self, x: &[f64], place: &[[f64; 2]; MAX_DIM], weight: f64, to: &mut Jet) {
        match self.grid.dim() {
            1 => self.add::<1>(x, place, weight, to),
            2 => self.add::<2>(x, place, weight, to),
            _ => self.add::<3>(x, place, weight, to),
        }
    }

    /// For a flow that has this field at the start of a step of length `h`, and is `arriving` with
    /// another, the straight moves that the implicit trapezoid rule gives.
    pub fn joined(mut self, arriving: &Self, h: f64) -> Self {
        const ROUNDS: usize = 3;
        let (dim, points) = (self.grid.dim(), self.grid.points());
        for (x, velocity) in points.chunks(dim).zip(self.velocities.chunks_mut(dim)) {
            let leaving: [f64; MAX_DIM] = from_fn(|a| velocity.get(a).map_or(0.0, |&v| v.into()));
            let mut mean = leaving;
            for _ in 0..ROUNDS {
                let (end, mut jet): ([f64; MAX_DIM], _) = (
                    from_fn(|a| x.get(a).map_or(0.0, |x| x + h * mean[a])),
                    Jet::default(),
                );
                arriving.at(&end, &UNMOVED, 1.0, &mut jet);
                // Newton's method, by Cramer's rule. The determinant is above 1/8 for any true flow.
                let (matrix, misses) = (
                    jet.stretch(-0.5 * h),
                    from_fn(|a| 0.5 * (leaving[a] + jet.velocity[a]) - mean[a]),
                );
                let (misses, whole): ([f64; MAX_DIM], _) = (misses, determinant(matrix));
                if whole < 0.1 {
                    break;
                }
                for (a, mean) in mean[..dim].iter_mut().enumerate() {
                    *mean += determinant(from_fn(|i| {
                        from_fn(|j| if j == a { misses[i] } else { matrix[i][j] })
                    })) / whole;
                }
            }
            (velocity.iter_mut().zip(mean)).for_each(|(v, mean)| *v = mean as f32);
        }
        self
    }

    /// The table less the blur that it has from central differences and from interpolation, which
    /// would widen the gap where a population that was torn joins again.
    pub fn sharpened(mut self) -> Self {
        /// The share of the second difference. Those two add a sixth and a twelfth, but taking it
        /// all off overshoots at an edge that is not resolved.
        const BLUR: f32 = 0.2;
        let (dim, blurred) = (self.grid.dim(), self.velocities.clone());
        for (a, axis) in self.grid.0.iter().enumerate() {
            let stride = dim * self.grid.stride(a);
            self.grid.each(a, |node, i| {
                for at in (node * dim..(node + 1) * dim).filter(|_| 0 < i && i + 1 < axis.count) {
                    let bend = blurred[at - stride] - 2.0 * blurred[at] + blurred[at + stride];
                    self.velocities[at] -= BLUR * bend;
                }
            });
        }
        self
    }
}

/// A table for each step, whose velocity is held through that step, or else a table for each of
/// the `times`, between which the velocity varies linearly in a frame that moves with the population.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tables {
    pub times: Vec<f64>,
    pub tables: Vec<Table>,
}

/// The velocity field at one time.
pub(crate) struct Field<'a>(Vec<(&'a Table, [[f64; 2]; MAX_DIM], f64)>);

impl Field<'_> {
    pub fn at(&self, x: &[f64]) -> Jet {
        let mut jet = Jet::default();
        for (table, place, weight) in &self.0 {
            table.at(x, place, *weight, &mut jet);
        }
        jet
    }

    /// The velocity at each row of `points`.
    pub fn velocities(&self, points: &[f64]) -> Vec<f64> {
        let dim = self.0[0].0.grid.dim();
        let rows = points.chunks(dim);
        rows.flat_map(|x| self.at(x).velocity.into_iter().take(dim))
            .collect()
    }
}

impl Tables {
    pub fn steps(&self) -> usize {
        self.times.len() - 1
    }

    pub fn is_held(&self) -> bool {
        self.tables.len() == self.steps()
    }

    /// The field that is held through `step`.
    pub fn held(&self, step: usize) -> Field<'_> {
        Field(vec![(&self.tables[step], UNMOVED, 1.0)])
    }

    /// The field at `time`, of a law that is not held.
    pub fn at(&self, time: f64) -> Field<'_> {
        let (step, share) = locate(&self.times, time);
        let (share, from, to) = (
            share.clamp(0.0, 1.0),
            &self.tables[step],
            &self.tables[step + 1],
        );
        let [before, after] = from.frame.places(&to.frame, share);
        Field(vec![(from, before, 1.0 - share), (to, after, share)])
    }

    /// The velocities of all the tables, in one list.
    pub fn numbers(&self) -> Vec<f32> {
        self.tables
            .iter()
            .flat_map(|table| &table.velocities)
            .copied()
            .collect()
    }

    /// These tables with those [`Self::numbers`], if there are as many as they take.
    pub fn with_numbers(mut self, mut numbers: &[f32]) -> Option<Self> {
        for table in &mut self.tables {
            let size = (table.grid.0.iter())
                .try_fold(table.grid.dim(), |size, axis| size.checked_mul(axis.count))?;
            table.velocities = numbers.split_off(..size)?.to_vec();
        }
        numbers.is_empty().then_some(self)
    }

    /// Whether these numbers, which may come from a file, make a law for `dim` variables.
    pub fn is_sound(&self, dim: usize) -> bool {
        let axis_is_sound = |axis: &Axis| {
            axis.count >= Axis::LEAST && axis.step > 0.0 && axis.ends()[1].is_finite()
        };
        let table_is_sound = |table: &Table| {
            let mut axes = table.grid.0.iter();
            table.grid.dim() == dim
                && axes.clone().all(axis_is_sound)
                && axes.try_fold(dim, |size, axis| size.checked_mul(axis.count))
                    == Some(table.velocities.len())
                && table.velocities.iter().all(|v| v.is_finite())
                && table
                    .frame
                    .deviation
                    .iter()
                    .all(|&deviation| deviation > 0.0)
        };
        (1..=MAX_DIM).contains(&dim)
            && self.times.len() > 1
            && self.times.is_sorted_by(|a, b| a < b)
            && (self.is_held() || self.tables.len() == self.times.len())
            && self.tables.iter().all(table_is_sound)
    }
}
