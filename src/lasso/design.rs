//! The caller's predictors, with what it takes to standardise them.

use super::Error;

/// Values beyond this overflow a sum of squares.
pub(super) const LARGEST: f64 = 1e140;

/// A borrowed row-major matrix of finite predictors, none of them constant.
pub(super) struct Design<'a> {
    /// The raw values, one row an observation.
    pub values: &'a [f64],
    pub rows: usize,
    pub columns: usize,
    pub means: Vec<f64>,
    /// Population standard deviations (divisor `rows`).
    pub sds: Vec<f64>,
}

impl<'a> Design<'a> {
    pub fn new(values: &'a [f64], rows: usize, columns: usize) -> Result<Self, Error> {
        if rows.checked_mul(columns) != Some(values.len()) {
            return Err(Error::Shape {
                values: values.len(),
                rows,
                columns,
            });
        }
        if columns == 0 {
            return Err(Error::NoPredictors);
        }
        if rows < 3 {
            return Err(Error::TooFewRows(rows));
        }
        if let Some(at) = values.iter().position(|x| x.is_nan() || x.abs() > LARGEST) {
            return Err(Error::Predictor {
                row: at / columns,
                column: at % columns,
            });
        }
        // Measuring from the first row makes a constant column's sd exactly zero.
        let first = &values[..columns];
        let shifts = column_means(values, first, |x| x);
        let means: Vec<f64> = first
            .iter()
            .zip(shifts)
            .map(|(x, shift)| x + shift)
            .collect();
        let variances = column_means(values, &means, |x| x * x);
        let sds: Vec<f64> = variances.into_iter().map(f64::sqrt).collect();
        match sds.iter().position(|&sd| sd == 0.0) {
            Some(column) => Err(Error::ConstantPredictor { column }),
            None => Ok(Self {
                values,
                rows,
                columns,
                means,
                sds,
            }),
        }
    }

    /// Row `row`, centred and scaled.
    pub fn standardized(&self, row: usize) -> impl Iterator<Item = f64> {
        let raw = &self.values[row * self.columns..][..self.columns];
        raw.iter()
            .zip(&self.means)
            .zip(&self.sds)
            .map(|((x, mean), sd)| (x - mean) / sd)
    }
}

/// The mean of `f(x - origin)` down each column.
fn column_means(values: &[f64], origin: &[f64], f: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; origin.len()];
    for row in values.chunks_exact(origin.len()) {
        for ((sum, x), origin) in sums.iter_mut().zip(row).zip(origin) {
            *sum += f(x - origin);
        }
    }
    let rows = (values.len() / origin.len()) as f64;
    sums.into_iter().map(|sum| sum / rows).collect()
}
