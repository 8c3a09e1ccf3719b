//! The move for counts and events on a table so wide that each row's linear predictor is free.
//!
//! Given the local scales those predictors have a normal prior, which may be hundreds of times
//! wider than the bend in a row's likelihood. A Hamiltonian move would take as many steps. Drawing
//! one row at a time costs the same at any width.

use super::chain::{Chain, Mover};
use super::random::{accepts, exponential, shrink, slice};
use crate::math::linalg::{add_scaled, dot};
use crate::math::seed::Generator;
use crate::solvers::lasso::Error;
use crate::solvers::lasso::family::softplus;
use crate::solvers::lasso::model::{Scales, State};
use crate::solvers::lasso::normal::System;
use crate::solvers::lasso::table::Table;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, Par};
use fearless_simd::{Level, dispatch};

impl Mover<'_> {
    /// Draws the local scales, and makes so many `passes` over the rows given those.
    pub fn move_rows(
        &mut self,
        table: &Table,
        chain: &mut Chain,
        passes: usize,
    ) -> Result<(), Error> {
        self.draw_locals(chain);
        self.move_priors(chain)?;
        let (model, rows) = (self.model, table.rows);
        let Chain {
            state: State { beta, phi, scales },
            random,
            step: stride,
            adapting,
            ..
        } = chain;
        // The table's columns are orthonormal, so its weighted transpose is its inverse.
        let mut inverse = Mat::zeros(rows, rows);
        for row in 0..rows {
            let column = inverse.col_as_slice_mut(row);
            table.load(row, column);
            column.iter_mut().for_each(|x| *x *= table.weight(row));
        }
        // A priori `V η` is normal, with sd `width` in every direction.
        let mut whitening = inverse.get(1.., ..).to_owned();
        solve_lower_triangular_in_place(
            self.current.prior.lower.as_ref(),
            whitening.as_mut(),
            Par::Seq,
        );
        let (eta, mut white, mut width) = (&mut self.point.eta, vec![0.0; rows - 1], 1.0);
        let mut squares = vec![0.0; rows];
        let log_prior = |factor: f64| {
            let mut widened = scales.clone();
            model.widen(&mut widened, factor);
            model.log_prior(&widened)
        };
        for pass in 0..passes {
            dispatch!(Level::new(), _simd => {
                for row in (0..rows).filter(|_| pass == 0) {
                    let column = whitening.col_as_slice(row);
                    squares[row] = dot(column, column);
                    add_scaled(&mut white, eta[row], column);
                }
                for row in 0..rows {
                    // One slice under the prior, which has a closed form, and one under the likelihood.
                    let column = whitening.col_as_slice(row);
                    let to_mean = -dot(column, &white) / squares[row];
                    let reach = (to_mean * to_mean + 2.0 * exponential(random) * width * width / squares[row]).sqrt();
                    let ceiling = table.row_loss(row, eta[row], scales) + exponential(random);
                    let inside = |step: f64| table.row_loss(row, eta[row] + step, scales) < ceiling;
                    let step = shrink([to_mean - reach, to_mean + reach], random, inside);
                    eta[row] += step;
                    add_scaled(&mut white, step, column);
                }
            });
            if model.lambda.is_some() {
                continue;
            }
            // The width moves with the predictors held, and then with them in tow.
            let (count, square) = (white.len() as f64, dot(&white, &white) / (width * width));
            let mut alone = |step: f64| {
                log_prior(width * step.exp()) - count * step - square * (-2.0 * step).exp() / 2.0
            };
            width *= slice(5.0 / count.sqrt(), random, &mut alone).exp();
            let mut together = |step: f64| {
                log_prior(width * step.exp()) + step - table.loss(eta, step.exp(), scales)
            };
            let factor = slice(3.0, random, &mut together).exp();
            eta.iter_mut()
                .chain(&mut white)
                .chain([&mut width])
                .for_each(|x| *x *= factor);
            if pass % 2 == 0 {
                let prior = Prior {
                    whitening: &whitening,
                    width,
                    log_prior: &log_prior,
                };
                width *= prior.scale_margins(table, scales, eta, &mut white, random);
            }
        }
        if *adapting {
            // A row's prior sd given the others, over its sd alone.
            let precisions = (0..rows).map(|row| squares[row] / table.weight(row));
            let variance = self.current.prior.trace() / rows as f64;
            let measured = (variance * precisions.sum::<f64>() / rows as f64)
                .sqrt()
                .recip();
            *stride = (*stride * measured).sqrt();
        }

        // The coefficients are drawn at the old width, and scaled to the new.
        phi.fill(0.0);
        (0..rows).for_each(|row| add_scaled(phi, eta[row] / width, inverse.col_as_slice(row)));
        self.solver
            .complete(&self.current, phi, scales, 1.0, Some(random), beta);
        beta.iter_mut().chain(phi).for_each(|x| *x *= width);
        model.widen(scales, width);
        self.arrive(table, chain);
        Ok(())
    }

    /// Factorises the prior, and proposes new scales at the same linear predictors.
    fn move_priors(&mut self, Chain { state, random, .. }: &mut Chain) -> Result<(), Error> {
        if !self
            .solver
            .solve_prior(&state.scales, 1.0, &mut self.current)
        {
            return Err(Error::Rounding);
        }
        for group in &self.plan.groups {
            let (new, log_ratio) = self.plan.propose(group, &state.scales, random);
            if !self.solver.solve_prior(&new, 1.0, &mut self.proposed) {
                continue;
            }
            let [inner, ..] = &mut self.vectors;
            let mut level = |system: &System, scales: &Scales| {
                system.to_inner(&state.phi, 1.0, inner);
                self.model.log_prior(scales)
                    - (dot(&inner[1..], &inner[1..]) + system.prior.log_determinant()) / 2.0
            };
            if accepts(
                level(&self.proposed, &new) - level(&self.current, &state.scales) + log_ratio,
                random,
            ) {
                std::mem::swap(&mut self.current, &mut self.proposed);
                state.scales = new;
            }
        }
        Ok(())
    }
}

/// The normal prior of the linear predictors.
struct Prior<'a> {
    /// `V`, such that `V η` has sd `width` in every direction.
    whitening: &'a Mat<f64>,
    width: f64,
    /// The log density of the log of a width.
    log_prior: &'a dyn Fn(f64) -> f64,
}

impl Prior<'_> {
    /// Multiplies the width and every row's margin by one factor, which it returns. `white` is `V η`.
    ///
    /// A row whose likelihood is the logistic function of `t = ±η` has the margin `h = ln(1 + exp t)`.
    /// That is the integral of its likelihood, so the Jacobian cancels the loss, and in `h` only the
    /// prior is left. Where that is much wider than 1, `h` is nearly `t` and the factor is nearly
    /// free. Scaling `η` itself would be held back by the few rows that lie in the bend.
    fn scale_margins(
        &self,
        table: &Table,
        scales: &Scales,
        eta: &mut [f64],
        white: &mut [f64],
        random: &mut Generator,
    ) -> f64 {
        /// Beyond this margin, `h = t` to the last digit.
        const STRAIGHT: f64 = 37.0;
        let margin = |row: usize| {
            let (sign, offset) = table.open_side(row)?;
            Some((row, sign, offset, softplus(sign * (eta[row] + offset))))
        };
        let margins: Vec<_> = (0..table.rows).filter_map(margin).collect();
        let (mut moved, mut moved_white) = (eta.to_vec(), white.to_vec());
        let mut level = |step: f64| {
            let (factor, mut log_jacobian) = (step.exp(), step * margins.len() as f64);
            moved_white.copy_from_slice(white);
            dispatch!(Level::new(), _simd => {
                for &(row, sign, offset, margin) in &margins {
                    let h = factor * margin;
                    // The log of `dh/dt`, which is also `t - h`.
                    let slope = if h < STRAIGHT { (-(-h).exp_m1()).ln() } else { 0.0 };
                    moved[row] = sign * (h + slope) - offset;
                    log_jacobian -= slope;
                    add_scaled(&mut moved_white, moved[row] - eta[row], self.whitening.col_as_slice(row));
                }
            });
            let width = factor * self.width;
            (self.log_prior)(width) + log_jacobian
                - white.len() as f64 * step
                - dot(&moved_white, &moved_white) / (2.0 * width * width)
                - table.loss(&moved, 1.0, scales)
        };
        // Unless it stays, the slice sampler's last look is at the step that it takes.
        let step = slice(4.0, random, &mut level);
        if step != 0.0 {
            eta.copy_from_slice(&moved);
            white.copy_from_slice(&moved_white);
        }
        step.exp()
    }
}
