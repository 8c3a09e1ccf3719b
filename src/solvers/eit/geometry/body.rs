//! The mesh as the prior sees it: centred, and about as large as the unit disc.

use super::mesh::{bounds, distance, signed_area};
use super::polynomials::{Polynomials, TERMS};
use crate::math::linalg::Matrix;
use crate::solvers::eit::{Cells, Error, Grid, Mesh, Point};

/// The side of the lattice that carries the smooth part of an image.
pub const SPACING: f64 = 1.0 / 12.0;

pub struct Triangle {
    pub centroid: Point,
    pub area: f64,
    /// The distance from its centroid to the boundary.
    pub depth: f64,
}

/// Lengths are in units of the radius of a disc with the body's moment of inertia.
pub struct Body {
    centre: Point,
    pub radius: f64,
    pub triangles: Vec<Triangle>,
    /// The terms of a trend, and their values with a row a triangle.
    pub polynomials: Polynomials,
    pub terms: Matrix,
    /// The middle of each electrode.
    pub electrodes: Vec<Point>,
    /// A coarse grid, and each of its cells' centre and distance from the boundary.
    pub lattice: Cells,
    pub sites: Vec<Point>,
    pub depths: Vec<f64>,
}

impl Body {
    pub fn new(mesh: &Mesh) -> Result<Self, Error> {
        let centroid = |[a, b, c]: [Point; 3]| [0, 1].map(|k| (a[k] + b[k] + c[k]) / 3.0);
        let whole: f64 = mesh.corners().map(signed_area).sum();
        let mean = |f: &dyn Fn(Point) -> f64| -> f64 {
            let part = |corners| signed_area(corners) / whole * f(centroid(corners));
            mesh.corners().map(part).sum()
        };
        let centre = [0, 1].map(|axis| mean(&|point| point[axis]));
        let radius = (2.0 * mean(&|point| distance(point, centre).powi(2))).sqrt();
        let scaled = |point: Point| [0, 1].map(|k| (point[k] - centre[k]) / radius);
        let rim: Vec<Point> = mesh
            .outlines()
            .iter()
            .flatten()
            .map(|&node| mesh.nodes()[node])
            .collect();
        let depth = |point| {
            let apart = rim.iter().map(|&node| distance(node, point));
            apart.fold(f64::INFINITY, f64::min) / radius
        };
        let [low, high] = bounds(mesh.nodes());
        let width = (high[0] - low[0]).max(high[1] - low[1]);
        let across = (width / (radius * SPACING)).round().clamp(4.0, 64.0);
        let lattice = Cells::new(mesh, Grid::over(mesh, across as usize))?;
        let triangle = |corners| Triangle {
            centroid: scaled(centroid(corners)),
            area: signed_area(corners) / (radius * radius),
            depth: depth(centroid(corners)),
        };
        let middle = |&electrode: &usize| {
            let under = mesh
                .contacts()
                .iter()
                .filter(|edge| edge.electrode == electrode);
            let ends: Vec<Point> = under
                .flat_map(|edge| edge.nodes)
                .map(|node| mesh.nodes()[node])
                .collect();
            let [low, high] = bounds(&ends);
            scaled([0, 1].map(|axis| 0.5 * (low[axis] + high[axis])))
        };
        let triangles: Vec<Triangle> = mesh.corners().map(triangle).collect();
        let parts = Vec::from_iter(triangles.iter().map(|t| (t.centroid, t.area)));
        let polynomials = Polynomials::new(&parts).ok_or(Error::Singular)?;
        Ok(Self {
            terms: Matrix::from_rows(TERMS, parts.iter().map(|part| polynomials.at(part.0))),
            polynomials,
            electrodes: mesh.electrodes().iter().map(middle).collect(),
            centre,
            radius,
            triangles,
            sites: lattice.centres().iter().copied().map(scaled).collect(),
            depths: lattice.centres().iter().copied().map(depth).collect(),
            lattice,
        })
    }

    /// A point of the mesh, in the body's units.
    pub fn scaled(&self, point: Point) -> Point {
        [0, 1].map(|k| (point[k] - self.centre[k]) / self.radius)
    }

    /// The inverse of [`Self::scaled`].
    pub fn unscaled(&self, point: Point) -> Point {
        [0, 1].map(|k| self.centre[k] + self.radius * point[k])
    }

    /// The lattice's sites near `point`, with weights that interpolate between them.
    pub fn around(&self, point: Point) -> Vec<(usize, f64)> {
        let square = |site: &Point| (site[0] - point[0]).powi(2) + (site[1] - point[1]).powi(2);
        let nearest = self.sites.iter().map(square).fold(f64::INFINITY, f64::min);
        let excess = |site| (square(site) - nearest) / (SPACING * SPACING);
        let near = self.sites.iter().map(excess).enumerate();
        let mut weights: Vec<_> = (near.filter(|&(_, excess)| excess < 2.5))
            .map(|(site, excess)| (site, (-2.0 * excess).exp()))
            .collect();
        let total: f64 = weights.iter().map(|weight| weight.1).sum();
        weights.iter_mut().for_each(|weight| weight.1 /= total);
        weights
    }
}
