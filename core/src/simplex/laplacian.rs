//! A graph Laplacian `K = C Cᵀ`, factored by removing one state after another.
//!
//! Removing state `k`, whose edges weigh `d_k` in all, hands them to its neighbours in shares
//! `m_kj` that sum to one. Column `k` of `C` is `√d_k (e_k - Σ_{j>k} m_kj e_j)`, and
//! `pdet K = n Π d_k`. Nothing is subtracted on the way, so weights of any range keep their digits.
//! A share of zero costs nothing, so a sparse chain takes far fewer than `n³` operations.

use super::number::{Number, add, add_all, add_dot, add_scaled, adopt, put, row, row_mut};

/// The factor `C`, which is `n` by `n - 1`.
pub(super) struct Laplacian<'a, V> {
    /// `n`.
    pub states: usize,
    /// `n` by `n`. Above the diagonal are the edges' weights, and then their shares `m`.
    pub shares: &'a mut [V],
    /// `√d_k`, for all states but the last.
    pub roots: &'a mut [V],
    /// `1 / √d_k`.
    pub inverse_roots: &'a mut [V],
}

impl<V: Number> Laplacian<'_, V> {
    #[inline(always)]
    fn shares(&self, k: usize) -> &[V] {
        row(self.shares, self.states, k, k + 1..self.states)
    }

    /// Turns the edges' weights into the factor.
    #[inline(always)]
    pub fn factor(&mut self) {
        let n = self.states;
        let roots = self.roots.iter_mut().zip(&mut *self.inverse_roots);
        for (k, (root, inverse)) in roots.enumerate() {
            let split = self.shares.split_at_mut_checked((k + 1) * n);
            let (above, below) = split.unwrap_or_default();
            let shares = row_mut(above, n, k, k + 1..n);
            let total = add_all(root.constant(0.0), shares);
            *root = total.root();
            *inverse = root.constant(1.0) / *root;
            for share in &mut *shares {
                *share = *share * *inverse * *inverse;
            }
            for (i, &share) in shares.iter().enumerate() {
                if share.any_positive() {
                    let later = shares.get(i + 1..).unwrap_or_default();
                    add_scaled(row_mut(below, n, i, k + i + 2..n), share * total, later);
                }
            }
        }
    }

    /// `out += C z`.
    #[inline(always)]
    pub fn add_product(&self, z: &[V], out: &mut [V]) {
        for (k, (&z, &root)) in z.iter().zip(&*self.roots).enumerate() {
            add(out, k, z * root);
            let later = out.get_mut(k + 1..).unwrap_or_default();
            add_scaled(later, -(z * root), self.shares(k));
        }
    }

    /// Replaces all but the last entry of `g` by `Cᵀg`.
    #[inline(always)]
    pub fn transpose_product(&self, mut g: &mut [V]) {
        for (k, &root) in self.roots.iter().enumerate() {
            let Some(entry) = g.split_off_first_mut() else {
                return;
            };
            *entry = -root * add_dot(-*entry, self.shares(k), g);
        }
    }

    /// Replaces all but the last entry of `v`, which sums to zero, by the `z` with `C z = v`.
    #[inline(always)]
    pub fn solve(&self, mut v: &mut [V]) {
        for (k, &inverse) in self.inverse_roots.iter().enumerate() {
            let Some(entry) = v.split_off_first_mut() else {
                return;
            };
            add_scaled(v, *entry, self.shares(k));
            *entry = *entry * inverse;
        }
    }

    /// Writes the effective resistances off the diagonal of `out`, which must be zero.
    ///
    /// With `t_j = Σ_i m_ki R_ij` over later states, `R_kj = 1/d_k + t_j - ½ Σ_i m_ki t_i`.
    #[inline(always)]
    pub fn resistances(&self, out: &mut [V]) {
        let n = self.states;
        for (k, &inverse) in self.inverse_roots.iter().enumerate().rev() {
            let (above, below) = out.split_at_mut_checked((k + 1) * n).unwrap_or_default();
            let (t, shares) = (row_mut(above, n, k, k + 1..n), self.shares(k));
            let zero = inverse.constant(0.0);
            t.fill(zero);
            for (i, &share) in shares.iter().enumerate() {
                if share.any_positive() {
                    add_scaled(t, share, row(below, n, i, k + 1..n));
                }
            }
            let base = inverse * inverse - inverse.constant(0.5) * add_dot(zero, shares, t);
            for (j, resistance) in t.iter_mut().enumerate() {
                *resistance = *resistance + base;
                put(below, j * n + k, *resistance);
            }
        }
    }

    /// Becomes `other` in the lanes where `taken` is positive.
    #[inline(always)]
    pub fn adopt(&mut self, other: &Self, taken: V) {
        let n = self.states;
        for k in 0..self.roots.len() {
            adopt(row_mut(self.shares, n, k, k + 1..n), other.shares(k), taken);
        }
        adopt(self.roots, other.roots, taken);
        adopt(self.inverse_roots, other.inverse_roots, taken);
    }
}
