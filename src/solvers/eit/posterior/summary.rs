//! From draws to each cell's interval and each pixel's class.

use super::diffuse::{Blob, Profile, Trend};
use super::draws::Draw;
use super::object::Outline;
use crate::math::linalg::{Matrix, add_scaled, dot, share};
use crate::math::monitor::{Cancelled, Monitor};
use crate::solvers::eit::geometry::body::Body;
use crate::solvers::eit::geometry::mesh::{bounds, signed_area};
use crate::solvers::eit::{Class, Estimate, Grid, Mesh, Point};
use rayon::prelude::*;

/// The least change in log conductivity that counts for a class, about 20%. If every object is
/// faint, a quarter of the strongest counts instead.
const CLEAR_CHANGE: f64 = 0.2;

/// A draw, ready to be read at any point.
struct Image<'a> {
    objects: Vec<(Outline, f64)>,
    blobs: Vec<Profile>,
    trend: Option<&'a Trend>,
}

pub struct Summary<'a> {
    body: &'a Body,
    images: Vec<Image<'a>>,
    /// A row a site of the lattice and a column a draw.
    backgrounds: Matrix,
    /// The size of `log(σ/σ₀)` beyond which a point is resistive or conductive.
    pub threshold: f64,
}

impl<'a> Summary<'a> {
    pub fn new(body: &'a Body, draws: &'a [Draw]) -> Self {
        let image = |draw: &'a Draw| Image {
            blobs: draw.scene.blobs.iter().map(Blob::profile).collect(),
            trend: draw.scene.trend.as_ref(),
            objects: draw
                .scene
                .objects
                .iter()
                .rev()
                .map(|o| (o.outline(), o.contrast()[0]))
                .collect(),
        };
        let images: Vec<Image> = draws.iter().map(image).collect();
        let strongest = |image: &Image| {
            let (objects, blobs) = (image.objects.iter(), image.blobs.iter());
            let peaks = objects.map(|o| o.1).chain(blobs.map(|blob| blob.peak));
            peaks.map(f64::abs).reduce(f64::max)
        };
        let mut peaks: Vec<f64> = images
            .iter()
            .map(|image| strongest(image).unwrap_or(f64::INFINITY))
            .collect();
        peaks.sort_by(f64::total_cmp);
        let backgrounds = draws.iter().map(|draw| &draw.background);
        Self {
            body,
            backgrounds: Matrix::from_rows(body.sites.len(), backgrounds).transposed(),
            threshold: CLEAR_CHANGE.min(0.25 * peaks[peaks.len() / 2]),
            images,
        }
    }

    pub fn draws(&self) -> usize {
        self.images.len()
    }

    /// All but the objects of each draw, at a point of the mesh.
    fn backgrounds(&self, point: Point) -> Vec<f64> {
        let point = self.body.scaled(point);
        let terms = self.body.polynomials.at(point);
        let diffuse = |image: &Image| {
            let trend = image.trend.map_or(0.0, |trend| dot(&trend.terms, &terms));
            (image.blobs.iter()).fold(trend, |sum, blob| sum + blob.value(point))
        };
        let mut values: Vec<f64> = self.images.iter().map(diffuse).collect();
        for (site, weight) in self.body.around(point) {
            add_scaled(&mut values, weight, self.backgrounds.row(site));
        }
        values
    }

    /// Each draw's value at a point of the mesh.
    fn values(&self, point: Point, backgrounds: &[f64]) -> impl Iterator<Item = f64> {
        let point = self.body.scaled(point);
        self.images
            .iter()
            .zip(backgrounds)
            .map(move |(image, background)| {
                let top = image
                    .objects
                    .iter()
                    .find(|(outline, _)| outline.holds(point));
                background + top.map_or(0.0, |(_, contrast)| *contrast)
            })
    }

    /// The probabilities of resistive and of conductive.
    fn chances(&self, values: impl Iterator<Item = f64>) -> [f64; 2] {
        let count = |[below, above]: [u32; 2], x: f64| {
            [
                below + u32::from(x < -self.threshold),
                above + u32::from(x > self.threshold),
            ]
        };
        values
            .fold([0; 2], count)
            .map(|count| f64::from(count) / self.images.len() as f64)
    }

    /// The likeliest class at a point of the mesh.
    fn class(&self, point: Point, backgrounds: &[f64]) -> Class {
        let [resistive, conductive] = self.chances(self.values(point, backgrounds));
        let unchanged = 1.0 - resistive - conductive;
        if resistive > conductive.max(unchanged) {
            Class::Resistive
        } else if conductive > unchanged {
            Class::Conductive
        } else {
            Class::Unchanged
        }
    }

    /// The posterior at each of `points`.
    pub fn estimates(
        &self,
        points: &[Point],
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<Estimate>, Cancelled> {
        let mut estimates = Vec::new();
        for batch in points.chunks(4096) {
            let done = estimates.len();
            monitor.report(
                "summarising",
                done as u64,
                Some(done as f64 / points.len() as f64),
            )?;
            estimates.par_extend(batch.par_iter().map(|&point| self.estimate(point)));
        }
        Ok(estimates)
    }

    fn estimate(&self, [x, y]: Point) -> Estimate {
        let mut values: Vec<f64> = self.values([x, y], &self.backgrounds([x, y])).collect();
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let (tail, [p_resistive, p_conductive]) =
            (values.len() / 20, self.chances(values.iter().copied()));
        let last = values.len() - 1;
        let [q05, q95] =
            [tail, last - tail].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
        Estimate {
            x,
            y,
            mean,
            sd: (squares / (count - 1.0)).sqrt(),
            q05,
            q95,
            p_resistive,
            p_conductive,
        }
    }

    /// The class of each pixel over the mesh's bounding square, row by row from the top.
    pub fn classes(&self, mesh: &Mesh) -> Vec<Class> {
        // The background is smooth, and is read once for a block of pixels this wide. A block whose
        // corners agree has their class throughout.
        const BLOCK: usize = 4;
        let (grid, side) = (Grid::over(mesh, Class::PIXELS), Class::PIXELS);
        let point = |column: f64, row: f64| {
            [
                grid.corner[0] + (column + 0.5) * grid.side,
                grid.corner[1] + (side as f64 - row - 0.5) * grid.side,
            ]
        };
        let mut inside = vec![false; side * side];
        for corners in mesh.corners() {
            let [[left, bottom], [right, top]] = bounds(&corners).map(|corner| grid.square(corner));
            for (column, row) in
                (left..=right).flat_map(|x| (bottom..=top).map(move |y| (x, side - 1 - y)))
            {
                let at = point(column as f64, row as f64);
                let within = |k: usize| {
                    signed_area([corners[k], corners[(k + 1) % 3], at])
                        >= -1e-9 * signed_area(corners)
                };
                inside[row * side + column] |= (0..3).all(within);
            }
        }
        let mut classes = vec![Class::Unchanged; side * side];
        let paint = |(band, classes): (usize, &mut [Class])| {
            for left in (0..side).step_by(BLOCK) {
                let top = band * BLOCK;
                let pixels: Vec<_> = (0..BLOCK * BLOCK)
                    .map(|k| [k % BLOCK, k / BLOCK])
                    .filter(|[x, y]| inside[(top + y) * side + left + x])
                    .collect();
                if pixels.is_empty() {
                    continue;
                }
                let (at, last) = (
                    |x: f64, y: f64| point(left as f64 + x, top as f64 + y),
                    (BLOCK - 1) as f64,
                );
                let backgrounds = self.backgrounds(at(0.5 * last, 0.5 * last));
                let class = |x, y| self.class(at(x, y), &backgrounds);
                let corners = [
                    class(0.0, 0.0),
                    class(0.0, last),
                    class(last, 0.0),
                    class(last, last),
                ];
                for [x, y] in pixels {
                    classes[y * side + left + x] = match corners == [corners[0]; 4] {
                        true => corners[0],
                        false => class(x as f64, y as f64),
                    };
                }
            }
        };
        let work = side * side * self.images.len();
        share(classes.chunks_mut(BLOCK * side).enumerate(), work, paint);
        classes
    }
}
