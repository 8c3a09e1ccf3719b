//! The launches of `sort.cu`.

use super::abi::{Softmax, SortPass, TILE};
use super::launch::{Grid, count};
use super::{Cuda, Error};

impl Cuda {
    /// Orders the keys of the batches that tensor cores left.
    ///
    /// # Safety
    ///
    /// `a.k` must hold as many rows as the counts say. Beyond one dimension `a` needs a survey.
    pub(super) unsafe fn sort(&mut self, a: &mut Softmax) -> Result<(), Error> {
        let (batches, keys) = (a.batches as usize, a.keys as usize);
        let longest_run = keys.next_power_of_two().max(2);
        a.sorted.order = self.lend(&[batches, keys])?;
        a.sorted.index_bits = longest_run.ilog2();
        let in_block = self.tuning.valid().sort_group.min(longest_run);
        let groups = |length| batches * keys.div_ceil(length);
        for bits in in_block.ilog2()..=longest_run.ilog2() {
            for group in (in_block.ilog2()..=bits).rev().map(|bits| 1 << bits) {
                let (name, grid) = if group > in_block {
                    ("sort_across", Grid::covering(groups(group) * group / 2))
                } else {
                    let (grid, shared) = (Grid::blocks(groups(group)), group * size_of::<u64>());
                    ("sort_within", Grid { shared, ..grid })
                };
                let pass = SortPass {
                    softmax: *a,
                    run: 1 << bits,
                    group: count(group)?,
                };
                // SAFETY: the caller vouches for the rows, and the order was sized above.
                unsafe { self.launch(name, grid, &pass) }?;
            }
        }
        Ok(())
    }

    /// Finds the bounding box of each tile.
    ///
    /// # Safety
    ///
    /// `a` must have been through [`Self::sort`].
    pub(super) unsafe fn bound_tiles(&mut self, a: &mut Softmax) -> Result<(), Error> {
        let (batches, tiles) = (a.batches as usize, (a.keys as usize).div_ceil(TILE));
        a.sorted.boxes = self.lend(&[batches, 2 * a.dim as usize + 2, tiles])?;
        // All skipped weight together is then below the rounding of a particle's own.
        a.sorted.cutoff = (f32::MANTISSA_DIGITS + 1 + a.sorted.index_bits) as f32;
        // SAFETY: the caller vouches for the rows, and the boxes were sized above.
        unsafe { self.launch("sort_boxes", Grid::covering(batches * tiles * 32), a) }
    }
}
