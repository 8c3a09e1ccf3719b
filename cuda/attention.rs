//! The launches that make up one softmax attention. `kernels/plan.cuh` says which do the work.

use super::abi::{self, Packed, Softmax, SortPass, TILE};
use super::launch::{Grid, count, lanes};
use super::{Cuda, Error};
use wasserflow_core::number::Format;

/// The widest register kernel.
const REGISTER_DIM: usize = 16;
/// The widest tensor-core kernel. Longer rows are cut into chunks of this length.
const TENSOR_DIM: usize = 128;
/// Bounding boxes separate few tiles in more dimensions than this.
const SORT_DIM: usize = 8;

/// How large a reach keeps a logit's error, about `reach * eps`, within what the storage shows.
mod reach {
    /// `f32` results from pairs of `f16`: eps is 2^-22.
    pub const SINGLE: f32 = 64.0;
    /// `f16` results from points rounded to `f16`. That moves each about as far as storing it did.
    pub const ROUNDED: f32 = 64.0;
    /// `f16` results from points that are exact, in one `f16` or two.
    pub const EXACT: f32 = 2048.0;
}

/// A problem's counts, for arithmetic on the host.
#[derive(Clone, Copy)]
struct Size {
    batches: usize,
    queries: usize,
    keys: usize,
    dim: usize,
    value_dim: usize,
}

impl Size {
    fn widest(self) -> usize {
        self.dim.max(self.value_dim)
    }

    fn pairs(self) -> usize {
        (self.batches * self.queries).saturating_mul(self.keys)
    }

    /// The blocks for one split of the keys, if each takes `rows` queries and `slab` values.
    fn blocks(self, rows: usize, slab: usize) -> usize {
        self.batches * self.queries.div_ceil(rows) * self.value_dim.div_ceil(slab)
    }
}

impl Cuda {
    /// Fills in the rest of `a` and queues it, for results that will be stored as `storage`.
    ///
    /// # Safety
    ///
    /// Every array of rows in `a` must hold as many as its counts say, and no count may be zero.
    pub(super) unsafe fn softmax(&mut self, mut a: Softmax, storage: Format) -> Result<(), Error> {
        self.scratch.reclaim();
        let tuning = self.tuning.valid();
        let size = Size {
            batches: a.batches as usize,
            queries: a.queries as usize,
            keys: a.keys as usize,
            dim: a.dim as usize,
            value_dim: a.value_dim as usize,
        };
        let cloud = a.score == abi::SHIFT as u32;
        let sort = cloud && size.dim <= SORT_DIM && size.pairs() >= tuning.sort_from;
        // Padding a single coordinate to 16 would waste tensor cores and memory alike.
        let tensor = size.widest() > 1
            && (sort || size.pairs().saturating_mul(size.widest()) >= tuning.tensor_from);

        let wanted = tuning.blocks_per_multiprocessor * self.multiprocessors;
        let splits = (wanted / size.blocks(TILE, TENSOR_DIM)).max(1);
        let split_keys = size.keys.div_ceil(splits).next_multiple_of(TILE);
        let splits = size.keys.div_ceil(split_keys);
        (a.splits, a.split_keys) = (count(splits)?, count(split_keys)?);
        let slots = size.batches * size.queries * splits;
        a.references = self.lend(&[slots])?;
        a.totals = self.lend(&[slots])?;
        a.sums = self.lend(&[slots, size.value_dim])?;

        let (exact, grid) = if size.widest() <= REGISTER_DIM {
            let name = format!("attention_register_{}", size.widest().next_power_of_two());
            let grid = Grid::blocks(size.blocks(TILE, REGISTER_DIM) * splits);
            let threads = TILE;
            (name, Grid { threads, ..grid })
        } else {
            let blocks = size.blocks(abi::GENERAL_TILE, abi::GENERAL_SLAB) * splits;
            ("attention_general".into(), Grid::blocks(blocks))
        };
        let outputs = size.batches * size.queries * size.value_dim;
        // SAFETY: the caller vouches for the rows, and the partial results were sized above.
        unsafe {
            if tensor {
                self.try_tensor_cores(&mut a, size, storage, sort)?;
            }
            if sort {
                self.sort(&mut a, size)?;
            }
            self.launch(&exact, grid, &a)?;
            self.launch("attention_merge", Grid::covering(outputs), &a)
        }
    }

    /// Surveys each batch, and does on tensor cores those whose error bound allows it.
    unsafe fn try_tensor_cores(
        &mut self,
        a: &mut Softmax,
        size: Size,
        storage: Format,
        can_skip: bool,
    ) -> Result<(), Error> {
        let cloud = a.score == abi::SHIFT as u32;
        let (half_reach, split_reach) = match storage {
            // A narrow kernel gains more from skipping tiles than from tensor cores.
            Format::F16 if cloud && can_skip => (reach::ROUNDED, 0.0),
            Format::F16 if cloud => (reach::ROUNDED, reach::EXACT),
            Format::F16 => (reach::EXACT, 0.0),
            _ => (0.0, reach::SINGLE),
        };
        let chunk_dim = size.widest().next_power_of_two().clamp(16, TENSOR_DIM);
        let light = chunk_dim == TENSOR_DIM && (self.tuning.light || self.turing);
        let warp_rows = |planes| abi::TENSOR_ROWS / if light { 2 } else { planes };
        let shared = |planes: usize, warps: usize| {
            let keys = abi::TENSOR_KEYS >> usize::from(chunk_dim >= abi::TENSOR_KEYS);
            let rows = warps * warp_rows(planes) + 2 * keys;
            rows * (planes * chunk_dim + abi::TENSOR_PAD) * size_of::<u16>()
        };
        let mut warps = self.tuning.valid().warps;
        while warps > 1 && shared(1, warps).max(shared(2, warps)) > self.shared_limit {
            warps /= 2;
        }

        let padding = abi::TENSOR_KEYS.max(warps * abi::TENSOR_ROWS);
        let [queries, keys] = [size.queries, size.keys].map(|n| n.next_multiple_of(padding));
        let planes = if split_reach > 0.0 { 2 } else { 1 };
        let mut halves = |rows, dim: usize| {
            self.lend(&[size.batches, rows, planes, dim.next_multiple_of(chunk_dim)])
        };
        let k = halves(keys, size.dim)?;
        let [q, v] = match cloud {
            true => [k, k],
            false => [halves(queries, size.dim)?, halves(keys, size.value_dim)?],
        };
        a.packed = Packed {
            survey: self.lend_zeros(size.batches)?,
            half_reach,
            split_reach,
            q,
            k,
            v,
            key_logit: self.lend(&[size.batches, keys])?,
            planes: count(planes)?,
            chunk_dim: count(chunk_dim)?,
            queries: count(queries)?,
            keys: count(keys)?,
            lanes: count(lanes(size.widest().max(chunk_dim)))?,
            ..Packed::default()
        };
        let row_groups = Grid::covering(size.batches * queries.max(keys) * a.packed.lanes as usize);

        // SAFETY: the caller vouches for the rows, and the packed copies were sized above.
        unsafe {
            // Points that are stored as `f16` are exact as they are, and centring would round them.
            if a.score != abi::DOT as u32 && a.k.width == 4 {
                a.packed.centre = self.lend(&[size.batches, size.dim])?;
                let warps = size.batches * size.dim;
                self.launch("attention_centre", Grid::covering(warps * 32), a)?;
            }
            self.launch("attention_survey", row_groups, a)?;
            self.launch("attention_pack", row_groups, a)?;
            let half = if light { "light" } else { "half" };
            for (name, planes, reach) in [(half, 1, half_reach), ("split", 2, split_reach)] {
                let rows = warps * warp_rows(planes);
                let grid = Grid {
                    blocks: size.blocks(rows, chunk_dim) * a.splits as usize,
                    threads: warps * 32,
                    shared: shared(planes, warps),
                };
                if reach > 0.0 {
                    self.launch(&format!("attention_{name}_{chunk_dim}"), grid, a)?;
                }
            }
        }
        Ok(())
    }

    /// Sorts and bounds the batches that tensor cores left. Beyond one dimension it needs a survey.
    unsafe fn sort(&mut self, a: &mut Softmax, size: Size) -> Result<(), Error> {
        let (tiles, longest_run) = (size.keys.div_ceil(TILE), size.keys.next_power_of_two());
        a.sorted = abi::Sorted {
            order: self.lend(&[size.batches, size.keys])?,
            index_bits: longest_run.ilog2().max(1),
            boxes: self.lend(&[size.batches, 2 * size.dim + 2, tiles])?,
            // All skipped weight together is then below the rounding of a particle's own.
            cutoff: (f32::MANTISSA_DIGITS + 1 + longest_run.ilog2()) as f32,
        };
        let in_block = self.tuning.valid().sort_group.min(longest_run.max(2));
        let groups = |length| size.batches * size.keys.div_ceil(length);
        for run in (in_block.ilog2()..=a.sorted.index_bits).map(|bits| 1 << bits) {
            for group in (in_block.ilog2()..=u32::ilog2(run))
                .rev()
                .map(|bits| 1 << bits)
            {
                let (name, grid) = if group > in_block {
                    ("sort_across", Grid::covering(groups(group) * group / 2))
                } else {
                    let (grid, shared) = (Grid::blocks(groups(group)), group * size_of::<u64>());
                    ("sort_within", Grid { shared, ..grid })
                };
                let (softmax, group) = (*a, count(group)?);
                let pass = SortPass {
                    softmax,
                    run,
                    group,
                };
                // SAFETY: the caller vouches for the rows, and the order was sized above.
                unsafe { self.launch(name, grid, &pass) }?;
            }
        }
        // SAFETY: as above, for the boxes.
        unsafe { self.launch("sort_boxes", Grid::covering(groups(TILE) * 32), a) }
    }
}
