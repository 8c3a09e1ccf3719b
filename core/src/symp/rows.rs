//! The row-wise primitives of [`Forces`](super::Forces) on slices, for both CPU backends. They
//! cannot panic, and they vectorise.

use super::Number;
use crate::{Element, Error, Real, Shape};

/// Elements that are worked on side by side.
const RUN: usize = 16;

/// `a·b`.
#[inline(always)]
pub fn dot<T: Real, A: Element, B: Element>(a: &[A], b: &[B]) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<RUN>(), b.as_chunks::<RUN>());
    let rest = a_rest.iter().zip(b_rest);
    let rest = rest.fold(T::zero(), |sum, (a, b)| sum + a.to::<T>() * b.to());
    if a.is_empty() {
        return rest;
    }
    let mut sums = [T::zero(); RUN];
    for (a, b) in a.iter().zip(b) {
        for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
            *sum = *sum + a.to::<T>() * b.to();
        }
    }
    let quarter = |n: usize| (sums[n % 4] + sums[n % 4 + 8]) + (sums[n % 4 + 4] + sums[n % 4 + 12]);
    (quarter(0) + quarter(2)) + (quarter(1) + quarter(3)) + rest
}

#[inline(always)]
pub fn dot_rows<T: Real, E: Element>(
    shape: Shape,
    [a, b]: [&[E]; 2],
    out: &mut [T],
) -> Result<(), Error> {
    shape.check([a.len(), b.len()])?;
    Shape { dim: 1, ..shape }.check([out.len()])?;
    let dim = shape.dim.max(1);
    for ((out, a), b) in out.iter_mut().zip(a.chunks(dim)).zip(b.chunks(dim)) {
        *out = dot(a, b);
    }
    Ok(())
}

#[inline(always)]
pub fn weigh_rows<T: Real, E: Element>(
    shape: Shape,
    x: &[E],
    log_mass: &[T],
    out: &mut [E],
) -> Result<(), Error> {
    shape.check([x.len(), out.len()])?;
    Shape { dim: 1, ..shape }.check([log_mass.len()])?;
    let dim = shape.dim.max(1);
    for ((out, x), &log_mass) in out.chunks_mut(dim).zip(x.chunks(dim)).zip(log_mass) {
        let factor = Number::exp(-log_mass);
        for (out, x) in out.iter_mut().zip(x) {
            *out = (factor * x.to()).to();
        }
    }
    Ok(())
}

#[inline(always)]
pub fn combine<T: Real, E: Element>(
    shape: Shape,
    to: &mut [E],
    keep: Option<T>,
    terms: &[(T, &[E])],
) -> Result<(), Error> {
    shape.check(terms.iter().map(|(_, x)| x.len()).chain([to.len()]))?;
    for (run, to) in to.chunks_mut(4 * RUN).enumerate() {
        let mut sums = [T::zero(); 4 * RUN];
        let rest = terms.iter().map(|&(weight, x)| {
            let x = x.get(run * 4 * RUN..);
            (weight, x.unwrap_or_default())
        });
        if let Some(keep) = keep {
            add_scaled(&mut sums, keep, to);
        }
        for (weight, x) in rest {
            add_scaled(&mut sums, weight, x);
        }
        to.iter_mut().zip(sums).for_each(|(to, sum)| *to = sum.to());
    }
    Ok(())
}

/// `sums += weight x`, as far as both reach.
#[inline(always)]
pub fn add_scaled<T: Real, E: Element>(sums: &mut [T], weight: T, x: &[E]) {
    for (sum, x) in sums.iter_mut().zip(x) {
        *sum = *sum + weight * x.to();
    }
}

/// Checks the lengths of a cloud, a square matrix and their product.
#[inline]
pub fn check_projection(shape: Shape, [x, matrix, out]: [usize; 3]) -> Result<(), Error> {
    let (rows, dim) = (shape.dim, shape.dim);
    Shape { rows, dim }.check([matrix])?;
    shape.check([x, out])
}
