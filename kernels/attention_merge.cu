// The pass after attention: joins the splits of the keys, normalises, and rounds to storage.
#include "plan.cuh"

// One thread an output element.
KERNEL(attention_merge, Softmax, THREADS) {
  const u64 index = thread_index() / a.value_dim;
  if (index >= u64(a.batches) * a.queries) return;
  const u32 batch = index / a.queries, query = index % a.queries, column = thread_index() % a.value_dim;
  const u64 first = index * a.splits, end = first + a.splits;

  float reference = NO_LOGIT, total = 0, sum = 0;
  for (u64 slot = first; slot < end; slot++) reference = max(reference, a.references[slot]);
  for (u64 slot = first; slot < end; slot++) {
    const float weight = fast_exp2(a.references[slot] - reference);
    total += weight * a.totals[slot];
    sum += weight * a.sums[slot * a.value_dim + column];
  }
  float mean = total == 0 ? 0 : sum / total;  // A query that sees no key gives zeros; NaN stays.

  const Plan plan(a, batch);
  if (a.score == SHIFT) {
    // Tensor cores averaged the rounded positions, and the exact kernels the differences.
    const Packed& p = a.packed;
    for (u32 plane = 0; plane < plan.planes; plane++) {
      mean -= from_half(p.k[packed_offset(p, plan.planes, p.keys, a.dim, batch, query, column) + plane * p.chunk_dim]);
    }
    if (column == 0) {
      const float logit = plan.planes ? load(a.own, batch, query, 0) : WideBias(a, batch, query).low;
      const float own = fast_exp2(logit - reference) / total;
      store(a.own, batch, query, 0, own > 1 ? 1 : own);
    }
  }
  store(a.out, batch, query, column, mean * plan.value_unit);
}
