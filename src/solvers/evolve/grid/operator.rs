//! The Fokker-Planck operator at one time, as its coefficients at the nodes.
//!
//! In weak form, `∫ φ ∂ρ/∂t = ∫ ∇φ · J` with the flux `J = bρ - ∇·(Dρ)`. The quadrature is on the
//! nodes, so mass is conserved exactly, and a wall that is left alone reflects.

use super::element::{DEGREE, ELEMENT, NODES, Values};
use super::mesh::Mesh;
use super::scheme::Scheme;
use crate::math::linalg::{Matrix, add_scaled, dot};
use crate::solvers::evolve::error::Obstacle;
use crate::solvers::evolve::{Error, Problem, Wall};

/// The highest polynomial of each element is damped at this multiple of the drift. That removes
/// the ripples which a direction with no noise would keep, and changes no moment below the sixth.
pub(super) const DAMPING: f64 = 2.0;

/// A mesh with what every operator on it needs.
pub(super) struct Layout {
    pub mesh: Mesh,
    pub points: Matrix,
    pub volumes: Vec<f64>,
    /// For each axis, one over the width of each node's narrower element.
    fineness: Vec<Vec<f64>>,
    /// Whether each node is on the surface of the box.
    is_outer: Vec<bool>,
}

impl Layout {
    pub fn new(mesh: Mesh) -> Self {
        let fineness = mesh.axes.iter().enumerate().map(|(k, axis)| {
            let width = |i: usize| axis.width((i / DEGREE).min(axis.elements() - 1));
            let own =
                (0..axis.nodes.len()).map(|i| width(i).min(width(i.saturating_sub(1))).recip());
            mesh.spread(k, &own.collect::<Vec<_>>())
        });
        let ends = |k: usize| {
            let last = mesh.axes[k].nodes.len() - 1;
            (0..=last).map(|i| f64::from(i % last == 0)).collect()
        };
        Self {
            points: mesh.points(),
            volumes: mesh.volumes(),
            fineness: fineness.collect(),
            is_outer: mesh
                .combine(0.0, ends, f64::max)
                .iter()
                .map(|&x| x > 0.0)
                .collect(),
            mesh,
        }
    }

    /// The nodes at one `end` of axis `k`, each with its share of that face's area.
    pub fn face(&self, k: usize, end: usize) -> impl Iterator<Item = (usize, f64)> {
        let axis = &self.mesh.axes[k];
        let offset = end * (axis.nodes.len() - 1) * self.mesh.stride(k);
        (self.mesh.lines(k))
            .map(move |first| (first + offset, self.volumes[first] / axis.weights[0]))
    }
}

pub(super) struct Operator {
    /// For each axis, the drift at each node.
    pub drift: Vec<Vec<f64>>,
    /// Each entry of `D` that is not zero, with its row and column.
    pub diffusion: Vec<([usize; 2], Vec<f64>)>,
    /// The rate at which each node's density leaves through the surface.
    pub outflow: Vec<(usize, f64)>,
    /// The nodes at which the density is held at zero.
    pub pinned: Vec<usize>,
    pub scheme: Scheme,
    /// One over the longest stable step of that scheme.
    pub rate: f64,
    /// What `rate` would be for each node, had its drift not been slowed. It is infinite where a
    /// coefficient is unusable.
    demands: Vec<f64>,
    /// The part of the drift that time reversal does not undo, less `∇·D`, a row a node.
    pub irreversible: Matrix,
    /// The weights that give the rate of heat from the density, if that is defined.
    pub heat: Option<Vec<f64>>,
}

impl Operator {
    /// Far outside the mass, a polynomial drift is so fast that it would set the step. So it is
    /// slowed wherever `matters` is false, to the greatest rate found where that is true. The
    /// rates are those of the cheapest of `schemes`, of which there is one at least.
    pub fn new(
        problem: &Problem<'_>,
        layout: &Layout,
        time: f64,
        matters: &[bool],
        schemes: &[Scheme],
    ) -> Result<Self, Error> {
        let (dim, points, entries) = (problem.dim(), &layout.points, problem.diffusion.entries());
        let (mut drift, mut values) = (
            problem.velocity(time, points),
            problem.diffusion.values(time, &points.values),
        );
        let mut irreversible = problem.irreversible(time, points, drift.clone());
        let (mut noise, width) = (problem.diffusion.blank(), entries.len());
        let (mut demands, mut spreads) = (vec![0.0; matters.len()], vec![0.0; matters.len()]);
        for (node, b) in drift.rows_mut().enumerate() {
            let d = &mut values[node * width..][..width];
            let is_noise = node > 0 && !problem.diffusion.uses_state() || noise.factor(entries, d);
            let fineness = |k: usize| layout.fineness[k][node];
            let speed: f64 = (0..dim).map(|k| b[k].abs() * fineness(k)).sum();
            if is_noise && speed.is_finite() {
                // A mixed term is no faster than the two straight ones.
                let spread =
                    |(&[i, j], d): (&[usize; 2], &f64)| d.abs() * fineness(i) * fineness(j);
                spreads[node] = entries.iter().zip(&*d).map(spread).sum::<f64>();
                demands[node] = speed;
                continue;
            }
            // On a wall, a drift such as `1/x` is infinite just where there is no density.
            let is_fatal = matters[node] && !layout.is_outer[node]
                || !is_noise && !problem.diffusion.uses_state();
            if is_fatal {
                return Err(if is_noise {
                    Obstacle::NotFinite
                } else {
                    Obstacle::NegativeDiffusion
                }
                .at(time));
            }
            demands[node] = if layout.is_outer[node] {
                0.0
            } else {
                f64::INFINITY
            };
            d.iter_mut()
                .for_each(|d| *d = if is_noise { *d } else { 0.0 });
            b.fill(0.0);
        }
        // So far these lack the scheme's factors.
        let needed = |scheme: Scheme| {
            let each = demands.iter().zip(&spreads).zip(matters);
            each.fold(0.0, |most: f64, ((speed, spread), &matters)| {
                let speed = if matters && speed.is_finite() {
                    *speed
                } else {
                    0.0
                };
                most.max(scheme.advective * speed + scheme.diffusive * spread)
            })
        };
        let work = |(scheme, rate): &(Scheme, f64)| scheme.effort() * rate;
        let (scheme, mut rate) = (schemes.iter().map(|&scheme| (scheme, needed(scheme))))
            .min_by(|a, b| work(a).total_cmp(&work(b)))
            .expect("there is a scheme");
        let limit = 1.15 * rate;
        for (demand, spread) in demands.iter_mut().zip(&mut spreads) {
            *spread *= scheme.diffusive;
            *demand = scheme.advective * *demand + *spread;
        }
        for (((b, lasting), &demand), spread) in drift
            .rows_mut()
            .zip(irreversible.rows_mut())
            .zip(&demands)
            .zip(spreads)
        {
            rate = rate.max(demand.min(limit));
            if demand > limit {
                b.iter_mut()
                    .chain(lasting)
                    .for_each(|b| *b *= (limit - spread) / (demand - spread));
            }
        }
        irreversible
            .values
            .iter_mut()
            .filter(|b| !b.is_finite())
            .for_each(|b| *b = 0.0);
        let column =
            |all: &[f64], width: usize, k: usize| all[k..].iter().step_by(width).copied().collect();
        let mut operator = Self {
            drift: (0..dim).map(|k| column(&drift.values, dim, k)).collect(),
            diffusion: (0..width)
                .map(|e| (entries[e], column(&values, width, e)))
                .collect(),
            outflow: Vec::new(),
            pinned: Vec::new(),
            scheme,
            rate,
            demands,
            irreversible,
            heat: None,
        };
        let gradient = problem
            .diffusion
            .uses_state()
            .then(|| operator.diffusion_divergence(&layout.mesh));
        operator.open_ends(layout, gradient.as_ref());
        if !problem.absorbs() {
            operator.heat = operator.heat_weights(problem, layout, &values, gradient.as_ref());
        }
        Ok(operator)
    }

    /// The greatest rate that any node which `matters` asks for.
    pub fn demand(&self, matters: &[bool]) -> f64 {
        let each = self.demands.iter().zip(matters);
        each.fold(
            0.0,
            |most, (&demand, &matters)| if matters { most.max(demand) } else { most },
        )
    }

    /// `D_kk` at each node, unless it is zero.
    pub fn diagonal(&self, k: usize) -> Option<&[f64]> {
        let found = self.diffusion.iter().find(|(entry, _)| *entry == [k, k]);
        found.map(|(_, values)| &values[..])
    }

    /// Each entry as `D_ij`, and again as `D_ji` if that is another.
    pub fn mirrored(&self) -> impl Iterator<Item = ([usize; 2], &[f64])> {
        self.diffusion.iter().flat_map(|([i, j], values)| {
            [([*i, *j], &values[..]), ([*j, *i], &values[..])]
                .into_iter()
                .take(if i == j { 1 } else { 2 })
        })
    }

    /// `∇·D`, a row a node.
    fn diffusion_divergence(&self, mesh: &Mesh) -> Matrix {
        let mut sums = Matrix::zeros(mesh.len(), mesh.dim());
        for ([i, j], values) in self.mirrored() {
            (sums.rows_mut().zip(mesh.slope(j, values))).for_each(|(sum, slope)| sum[i] += slope);
        }
        sums
    }

    /// An absorbing wall, and the edge of the box, hold the density at zero where noise reaches
    /// them. Elsewhere they let the drift carry it out.
    fn open_ends(&mut self, layout: &Layout, gradient: Option<&Matrix>) {
        for (k, axis) in layout.mesh.axes.iter().enumerate() {
            let absorbs =
                |&end: &usize| axis.is_open(end) || axis.range.walls[end] == Wall::Absorbing;
            for end in (0..2).filter(absorbs) {
                let inward = [1, -1][end] * layout.mesh.stride(k) as isize;
                for (node, _) in layout.face(k, end) {
                    let is_noisy = |d: &[f64]| d[node] > 1e-9 * d[node.wrapping_add_signed(inward)];
                    if self.diagonal(k).is_some_and(is_noisy) {
                        self.pinned.push(node);
                    } else {
                        let speed = self.drift[k][node] - gradient.map_or(0.0, |g| g.row(node)[k]);
                        let outward = ([-1.0, 1.0][end] * speed).max(0.0);
                        self.outflow
                            .push((node, outward / axis.weights[end * (axis.nodes.len() - 1)]));
                    }
                }
            }
        }
    }

    /// The heat flows at `∫ ρ b̃ᵀD⁻¹b̃ - ∇ρ·b̃ - ρ div b_reversible`. Its second term is taken by parts.
    fn heat_weights(
        &mut self,
        problem: &Problem<'_>,
        layout: &Layout,
        values: &[f64],
        gradient: Option<&Matrix>,
    ) -> Option<Vec<f64>> {
        let (mesh, dim, entries) = (&layout.mesh, problem.dim(), problem.diffusion.entries());
        let whole = (!problem.velocities.is_empty()).then(|| self.irreversible.clone());
        if let Some(gradient) = gradient {
            add_scaled(&mut self.irreversible.values, -1.0, &gradient.values);
        }
        let (mut noise, mut weights) = (problem.diffusion.blank(), Vec::with_capacity(mesh.len()));
        for (node, b) in self.irreversible.rows().enumerate() {
            if node == 0 || problem.diffusion.uses_state() {
                noise.factor(entries, &values[node * entries.len()..][..entries.len()]);
            }
            let mut white = [0.0; 3];
            white[..dim].copy_from_slice(b);
            let is_excused = layout.is_outer[node] || self.demands[node].is_infinite();
            (noise.whiten(&mut white[..dim]) || is_excused).then_some(())?;
            weights.push(dot(&white, &white));
        }
        for k in 0..dim {
            let b: Vec<_> = self.irreversible.rows().map(|b| b[k]).collect();
            let reversible = |node: usize| match (&whole, self.demands[node] <= self.rate) {
                (Some(whole), true) => self.drift[k][node] - whole.row(node)[k],
                _ => 0.0,
            };
            // Where the drift was slowed, no mass is left to weigh the jump in this.
            let net: Vec<_> = (0..b.len())
                .map(|node| b[node] - reversible(node))
                .collect();
            add_scaled(&mut weights, 1.0, &mesh.slope(k, &net));
            for end in (0..2).filter(|_| !mesh.axes[k].range.is_periodic()) {
                for (node, area) in layout.face(k, end) {
                    weights[node] -= [-1.0, 1.0][end] * b[node] * area / layout.volumes[node];
                }
            }
        }
        (weights.iter_mut().zip(&layout.volumes)).for_each(|(weight, volume)| *weight *= volume);
        Some(weights)
    }

    /// Adds `scale` times the weak form on one element to the square matrix `out`. The element's
    /// `nodes` are listed as the mesh orders them, and `places` gives the row of each.
    pub fn add_element(
        &self,
        widths: &[f64],
        nodes: &[usize],
        places: &[usize],
        scale: f64,
        out: &mut Matrix,
    ) {
        let (dim, element, size) = (widths.len(), &*ELEMENT, out.width);
        let stride = |k: usize| NODES.pow((dim - 1 - k) as u32);
        let along = |a: usize, k: usize| a / stride(k) % NODES;
        let volume = |a: usize| {
            (0..dim)
                .map(|k| widths[k] * element.weights[along(a, k)])
                .product::<f64>()
        };
        for k in 0..dim {
            let (stride, diagonal) = (stride(k), self.diagonal(k));
            for first in (0..nodes.len())
                .step_by(stride * NODES)
                .flat_map(|slab| slab..slab + stride)
            {
                let area = scale * volume(first) / (widths[k] * element.weights[0]);
                let node = |i: usize| nodes[first + i * stride];
                let b: Values = std::array::from_fn(|i| self.drift[k][node(i)]);
                let d: Values =
                    std::array::from_fn(|i| diagonal.map_or(0.0, |d| d[node(i)] / widths[k]));
                let damping = DAMPING * b.iter().fold(0.0, |most, b| b.abs().max(most));
                let places: [usize; NODES] = std::array::from_fn(|i| places[first + i * stride]);
                for i in 0..NODES {
                    let row = &mut out.values[places[i] * size..][..size];
                    for j in 0..NODES {
                        let flux =
                            element.weak_slopes[i][j] * b[j] - element.stiffness[i][j] * d[j];
                        let damped = damping * element.highest[0][i] * element.highest[0][j];
                        row[places[j]] += area * (flux - damped);
                    }
                }
            }
        }
        for ([i, j], d) in self.mirrored().filter(|([i, j], _)| i != j) {
            for q in 0..nodes.len() {
                let weight = scale * volume(q) / (widths[i] * widths[j]);
                let [(test, a), (trial, b)] =
                    [i, j].map(|k| (&element.slopes[along(q, k)], q - along(q, k) * stride(k)));
                for (m, n) in (0..NODES * NODES).map(|at| (at / NODES, at % NODES)) {
                    let (row, column) = (a + m * stride(i), b + n * stride(j));
                    out.values[places[row] * size + places[column]] -=
                        weight * test[m] * trial[n] * d[nodes[column]];
                }
            }
        }
    }
}
