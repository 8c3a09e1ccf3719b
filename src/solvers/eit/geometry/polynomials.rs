//! Polynomials that are orthonormal over a body, for changes that span it.

use crate::math::linalg::Matrix;
use crate::solvers::eit::Point;

/// This degree follows a wave as long as the body's radius.
pub const DEGREE: usize = 7;
/// How many there are. The constant is not among them.
pub const TERMS: usize = (DEGREE + 1) * (DEGREE + 2) / 2 - 1;

/// The powers of x and y in each term, by rising degree.
fn powers() -> impl Iterator<Item = [usize; 2]> {
    (0..=DEGREE).flat_map(|degree| (0..=degree).map(move |of_y| [degree - of_y, of_y]))
}

/// The degree of each polynomial.
pub fn degrees() -> impl Iterator<Item = usize> {
    powers().skip(1).map(|[of_x, of_y]| of_x + of_y)
}

fn monomials([x, y]: Point) -> Vec<f64> {
    (powers().map(|[of_x, of_y]| x.powi(of_x as i32) * y.powi(of_y as i32))).collect()
}

/// Each has a mean of 0 and a mean square of 1 over the body.
pub struct Polynomials {
    /// A row a polynomial and a column a monomial.
    coefficients: Matrix,
}

impl Polynomials {
    /// For a body that is made of these points, each with an area.
    pub fn new(parts: &[(Point, f64)]) -> Option<Self> {
        let whole: f64 = parts.iter().map(|part| part.1).sum();
        let weighed = |&(point, area): &(Point, f64)| {
            Vec::from_iter(monomials(point).iter().map(|x| x * (area / whole).sqrt()))
        };
        let samples = Matrix::from_rows(TERMS + 1, parts.iter().map(weighed));
        let mut gram = Matrix::product(samples.t(), samples.view());
        // A thin body or a coarse mesh cannot tell all the monomials apart.
        (gram.rows_mut().enumerate()).for_each(|(k, row)| row[k] += 1e-9 * (1.0 + row[k]));
        let (_, inverse) = gram.cholesky()?;
        let coefficients = Matrix::from_rows(TERMS + 1, inverse.rows().skip(1));
        Some(Self { coefficients })
    }

    /// Their values at `point`.
    pub fn at(&self, point: Point) -> Vec<f64> {
        self.coefficients.apply(&monomials(point))
    }
}
