//! Many stochastic paths, each with a twin that feels the same noise in steps twice as long.
//!
//! A step is half of the noise, Heun's step of the drift, and the other half, which is of weak
//! order two. So the twins' moments differ by three times the error of the shorter steps.

use super::dynamics::{Dynamics, each_block, normals};
use super::structure::symmetrised;
use crate::math::linalg::{Matrix, add_scaled};
use crate::math::monitor::Monitor;
use crate::math::seed::Generator;
use crate::solvers::evolve::accuracy::largest;
use crate::solvers::evolve::settings::Purpose;
use crate::solvers::evolve::{Error, Gaussian};
use rayon::prelude::*;

/// Sums over blocks are made in this many parts, whatever the number of threads.
pub(super) const PARTS: usize = 16;

struct Block {
    fine: Matrix,
    coarse: Matrix,
    generator: Generator,
}

pub(super) struct Ensemble<'a> {
    dynamics: Dynamics<'a>,
    blocks: Vec<Block>,
}

/// The mean and covariance of equally many rows from each of `blocks`.
pub(super) fn moments(blocks: &[&Matrix], particles: usize) -> Gaussian {
    let (dim, centre) = (blocks[0].width, blocks[0].mean_row());
    let part = |part: &[&Matrix]| {
        let (mut mean, mut second) = (vec![0.0; dim], Matrix::zeros(dim, dim));
        for &block in part {
            let mut block = block.clone();
            block.shift_rows(-1.0, &centre);
            add_scaled(&mut mean, 1.0, &block.mean_row());
            second.add_product(1.0 / block.height() as f64, block.t(), block.view());
        }
        (mean, second.values)
    };
    let parts: Vec<_> = blocks
        .par_chunks(blocks.len().div_ceil(PARTS))
        .map(part)
        .collect();
    let mut all = Gaussian::isotropic(vec![0.0; dim], 0.0);
    for (mean, second) in parts {
        add_scaled(&mut all.mean, 1.0 / blocks.len() as f64, &mean);
        add_scaled(&mut all.covariance, 1.0 / blocks.len() as f64, &second);
    }
    for (row, offset) in all.covariance.chunks_mut(dim).zip(&all.mean) {
        add_scaled(row, -offset, &all.mean);
    }
    add_scaled(&mut all.mean, 1.0, &centre);
    symmetrised(all, particles)
}

impl<'a> Ensemble<'a> {
    pub fn new(dynamics: Dynamics<'a>, paths: usize, seed: u64) -> Result<Self, Error> {
        crate::math::memory::require(24.0 * (paths * dynamics.dim()) as f64)?;
        let rows = dynamics.block_rows();
        let block = |index| {
            let (fine, generator) = dynamics.draw(rows, (seed, Purpose::Ensemble), index);
            Block {
                coarse: fine.clone(),
                fine,
                generator,
            }
        };
        let blocks = (0..paths.div_ceil(rows))
            .into_par_iter()
            .map(block)
            .collect();
        Ok(Self { dynamics, blocks })
    }

    pub fn blocks(&self) -> Vec<&Matrix> {
        self.blocks.iter().map(|block| &block.fine).collect()
    }

    pub fn is_finite(&self) -> bool {
        self.blocks
            .iter()
            .all(|block| block.fine.is_finite() && block.coarse.is_finite())
    }

    /// Two steps, and one for the twins.
    pub fn advance(
        &mut self,
        [from, to]: [f64; 2],
        fractions: [f64; 2],
        monitor: &mut dyn Monitor,
    ) -> Result<(), Error> {
        let (dynamics, middle, quarter) = (self.dynamics, 0.5 * (from + to), 0.25 * (to - from));
        each_block(
            &mut self.blocks,
            ("simulating", fractions),
            monitor,
            |Block {
                 fine,
                 coarse,
                 generator,
             }| {
                for (half, span) in [[from, middle], [middle, to]].into_iter().enumerate() {
                    for (end, time) in span.into_iter().enumerate() {
                        let normals = normals(fine, generator);
                        dynamics.kick(time, quarter, &normals, fine);
                        dynamics.kick([from, to][half], quarter, &normals, coarse);
                        if end == 0 {
                            dynamics.drift_step(span, fine);
                        }
                    }
                    if half == 0 {
                        dynamics.drift_step([from, to], coarse);
                    }
                }
            },
        )
    }

    /// The moments of the paths and of their twins, in the problem's own coordinates. Then the
    /// largest standard errors of a mean and of a variance, each in its own scale.
    pub fn moments(&self, particles: usize) -> ([Gaussian; 2], [f64; 2]) {
        let outward = |of: fn(&Block) -> &Matrix| {
            Vec::from_iter(
                self.blocks
                    .iter()
                    .map(|block| self.dynamics.outward(of(block))),
            )
        };
        let of = |blocks: &[std::borrow::Cow<'_, Matrix>]| {
            moments(
                &Vec::from_iter(blocks.iter().map(|block| &**block)),
                particles,
            )
        };
        let coarse = of(&outward(|block| &block.coarse));
        let blocks = outward(|block| &block.fine);
        let (fine, dim) = (of(&blocks), self.dynamics.dim());
        let (width, paths) = (dim / particles, blocks.len() * blocks[0].height());
        let scales: Vec<_> = (0..width)
            .map(|c| fine.covariance[c * (dim + 1)].sqrt().recip())
            .collect();
        let mut squares = vec![[0.0; 2]; width];
        for path in blocks.iter().flat_map(|block| block.rows()) {
            for (c, squares) in squares.iter_mut().enumerate() {
                let each = path[c..]
                    .iter()
                    .step_by(width)
                    .map(|x| (x - fine.mean[c]) * scales[c]);
                let sums = each.fold([0.0; 2], |[a, b], z| [a + z, b + z * z - 1.0]);
                (0..2).for_each(|i| squares[i] += sums[i] * sums[i]);
            }
        }
        let errors = [0, 1].map(|i| {
            largest(squares.iter().map(|sums| sums[i])).sqrt() / (paths * particles) as f64
        });
        ([fine, coarse], errors)
    }
}
