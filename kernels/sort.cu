// Puts a cloud in Morton order and bounds each tile of it, so that far tiles can be skipped.
//
// The sort is the bitonic network whose comparators all point the same way. Missing elements
// then act as +inf, so any length sorts in place, and the order never depends on scheduling.
#include "plan.cuh"

// A place on the curve, above the row itself.
DEVICE u64 sort_key(const Softmax& a, u32 batch, u32 row) {
  u64 place = 0;
  if (a.dim == 1) {  // Floats order as integers once negative ones are flipped.
    const u32 bits = __float_as_uint(load(a.k, batch, row, 0) + 0.0f);  // The two zeros tie.
    place = bits >> 31 ? ~bits : bits | 0x80000000;
  } else {
    const u32 bits = min((64 - a.sorted.index_bits) / a.dim, 22u);
    const float radius = sqrtf(__uint_as_float(a.packed.survey[batch].key_square)), cells = 1 << bits;
    for (u32 c = 0; c < a.dim; c++) {
      const float x = (load(a.k, batch, row, c) - a.packed.centre[u64(batch) * a.dim + c]) / radius;
      const u64 cell = u32(min(max((x + 1) / 2 * cells, 0.0f), cells - 1));  // NaN goes to 0.
      for (u32 bit = 0; bit < bits; bit++) place |= (cell >> bit & 1) << (bit * a.dim + c);
    }
  }
  return place << a.sorted.index_bits | row;
}

// Comparator `index` of a pass. The first pass of a run mirrors each group; the others halve it.
DEVICE void compare(u64* keys, u32 count, u32 index, u32 run, u32 group) {
  const u32 low = 2 * index - (index & (group / 2 - 1)), high = low ^ (group == run ? group - 1 : group / 2);
  if (high >= count) return;
  const u64 x = keys[low], y = keys[high];
  if (x > y) keys[low] = y, keys[high] = x;
}

// Every pass that stays within a group, which one block holds in shared memory. When the group
// is the whole run, nothing is sorted yet.
KERNEL(sort_within, SortPass, THREADS) {
  const Softmax& s = a.softmax;
  const u32 groups = div_ceil(s.keys, a.group), batch = blockIdx.x / groups, first = blockIdx.x % groups * a.group;
  if (Plan(s, batch).planes) return;
  const u32 count = min(s.keys - first, a.group);
  const bool fresh = a.run == a.group;
  u64 *order = s.sorted.order + u64(batch) * s.keys + first, *keys = dynamic_shared<u64>();

  for (u32 i = threadIdx.x; i < count; i += THREADS) keys[i] = fresh ? sort_key(s, batch, first + i) : order[i];
  for (u32 run = fresh ? 2 : a.run; run <= a.run; run *= 2) {
    for (u32 group = min(run, a.group); group > 1; group /= 2) {
      __syncthreads();
      for (u32 i = threadIdx.x; i < a.group / 2; i += THREADS) compare(keys, count, i, run, group);
    }
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < count; i += THREADS) order[i] = keys[i];
}

// One pass over groups too large for a block. One thread a comparator.
KERNEL(sort_across, SortPass, THREADS) {
  const Softmax& s = a.softmax;
  const u32 comparators = div_ceil(s.keys, a.group) * (a.group / 2), batch = thread_index() / comparators;
  if (batch >= s.batches || Plan(s, batch).planes) return;
  compare(s.sorted.order + u64(batch) * s.keys, s.keys, thread_index() % comparators, a.run, a.group);
}

// One warp a tile.
KERNEL(sort_boxes, Softmax, THREADS) {
  const u32 tiles = div_ceil(a.keys, TILE), batch = thread_index() / 32 / tiles, tile = thread_index() / 32 % tiles;
  if (batch >= a.batches || Plan(a, batch).planes) return;
  for (u32 c = 0; c <= a.dim; c++) {
    float below = -INFINITY, above = -INFINITY;  // The largest -x and the largest x.
    for (u32 i = tile * TILE + threadIdx.x % 32; i < min(a.keys, (tile + 1) * TILE); i += 32) {
      const u32 row = sorted_row(a, batch, i);
      const float x = c < a.dim ? load(a.k, batch, row, c) : float(bias_logit(a, batch, row));
      const float rounding = c < a.dim ? 0 : fabsf(x) * FLT_EPSILON;
      below = max(below, rounding - x), above = max(above, rounding + x);
    }
    below = max_lanes(below, 32), above = max_lanes(above, 32);
    if (threadIdx.x % 32 == 0) box_field(a, batch, 2 * c)[tile] = -below, box_field(a, batch, 2 * c + 1)[tile] = above;
  }
}
