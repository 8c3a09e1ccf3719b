// The passes before attention: centre the points, measure them, and round them for tensor cores.
#include "plan.cuh"

// The mean of up to THREADS evenly spaced keys. Any centre is correct, since the survey measures
// from it; a good one lets tensor cores do more. One warp a coordinate.
KERNEL(attention_centre, Softmax, THREADS) {
  const u64 index = thread_index() / 32;
  if (index >= u64(a.batches) * a.dim) return;
  const u32 batch = index / a.dim, column = index % a.dim, samples = min(a.keys, u32(THREADS));
  float sum = 0, size = 0;
  for (u32 i = threadIdx.x % 32; i < samples; i += 32) {
    const float x = load(a.k, batch, u64(i) * a.keys / samples, column);
    sum += x, size += fabsf(x);
  }
  sum = sum_lanes(sum, 32), size = sum_lanes(size, 32);
  // Moving a cloud that is nearly centred gains little, and rounds points that were exact in f16.
  if (threadIdx.x % 32 == 0) a.packed.centre[index] = 4 * fabsf(sum) < size ? 0 : sum / samples;
}

// The row that a group of `lanes` threads works on. Rows are padded to whole warps.
struct RowGroup {
  u32 batch, row, lane;

  DEVICE RowGroup(const Packed& p) {
    const u64 index = thread_index() / p.lanes;
    const u32 rows = max(p.queries, p.keys);
    batch = index / rows, row = index % rows, lane = threadIdx.x % p.lanes;
  }
};

DEVICE float centred(const Softmax& a, const Rows& points, u32 batch, u32 row, u32 column) {
  const float centre = a.packed.centre ? a.packed.centre[u64(batch) * a.dim + column] : 0;
  return load(points, batch, row, column) - centre;
}

// A bias measured from the batch's first, or from zero if that key is hidden.
DEVICE float relative_bias(const Softmax& a, u32 batch, u32 key) {
  const double first = bias_logit(a, batch, 0);
  return float(bias_logit(a, batch, key) - (first == -INFINITY ? 0 : first));
}

DEVICE u32 magnitude(float x) { return __float_as_uint(x) & 0x7fffffff; }

DEVICE void raise_to(u32* largest, u32 bits) {
  bits = max_lanes(bits, 32);
  // Few warps hold a record, so looking first keeps them from queueing on one address.
  if (threadIdx.x % 32 == 0 && bits > load_relaxed(largest)) atomicMax(largest, bits);
}

DEVICE u32 square_norm(const Softmax& a, const Rows& points, u32 rows, RowGroup g) {
  float sum = 0;
  for (u32 column = g.lane; g.row < rows && column < a.dim; column += a.packed.lanes) {
    const float x = centred(a, points, g.batch, g.row, column);
    sum += x * x;
  }
  return magnitude(sum_lanes(sum, a.packed.lanes));
}

// Fills a zeroed survey.
KERNEL(attention_survey, Softmax, THREADS) {
  const RowGroup g(a.packed);
  if (g.batch >= a.batches) return;
  Survey& survey = a.packed.survey[g.batch];
  const bool shown = g.row < a.keys && bias_logit(a, g.batch, g.row) != -INFINITY;
  raise_to(&survey.bias_span, shown ? magnitude(relative_bias(a, g.batch, g.row)) : 0);
  raise_to(&survey.key_square, square_norm(a, a.k, a.keys, g));
  if (a.score == SHIFT) return;

  raise_to(&survey.query_square, square_norm(a, a.q, a.queries, g));
  u32 value = 0;
  for (u32 column = g.lane; g.row < a.keys && column < a.value_dim; column += a.packed.lanes) {
    value = max(value, magnitude(load(a.v, g.batch, g.row, column)));
  }
  raise_to(&survey.value, value);
}

// Writes a row, padded with zeros, as `planes` f16s a number. Returns this lane's part of the
// squared norm of what was written, so that expanded distances are those of the rounded points.
template <class Read>
DEVICE float pack_row(const Packed& p, u16* to, u32 planes, u32 padded_rows, u32 rows, u32 dim, float unit, RowGroup g,
                      Read read) {
  float square = 0;
  if (g.row >= padded_rows) return square;
  for (u32 column = g.lane; column < div_ceil(dim, p.chunk_dim) * p.chunk_dim; column += p.lanes) {
    const float x = g.row < rows && column < dim ? read(column) * (1 / unit) : 0;
    u16* high = to + packed_offset(p, planes, padded_rows, dim, g.batch, g.row, column);
    float rounded = from_half(*high = to_half(x));
    if (planes == 2) rounded += from_half(high[p.chunk_dim] = to_half(x - rounded));
    square += (rounded * unit) * (rounded * unit);
  }
  return square;
}

KERNEL(attention_pack, Softmax, THREADS) {
  const Packed& p = a.packed;
  const RowGroup g(p);
  if (g.batch >= a.batches) return;
  const Plan plan(a, g.batch);
  if (!plan.planes) return;

  const auto key = [&](u32 column) { return centred(a, a.k, g.batch, g.row, column); };
  const float square = sum_lanes(pack_row(p, p.k, plan.planes, p.keys, a.keys, a.dim, plan.key_unit, g, key), p.lanes);
  if (a.score != SHIFT) {  // A cloud is its own queries and values.
    const auto query = [&](u32 column) { return centred(a, a.q, g.batch, g.row, column); };
    const auto value = [&](u32 column) { return load(a.v, g.batch, g.row, column); };
    pack_row(p, p.q, plan.planes, p.queries, a.queries, a.dim, plan.query_unit, g, query);
    pack_row(p, p.v, plan.planes, p.keys, a.keys, a.value_dim, plan.value_unit, g, value);
  }
  if (g.lane != 0 || g.row >= p.keys) return;

  // -|q - k|² = 2 q·k - |k|² - |q|², and a softmax ignores the last term.
  const float bias = g.row < a.keys ? relative_bias(a, g.batch, g.row) : -INFINITY;
  p.key_logit[u64(g.batch) * p.keys + g.row] = a.score == DOT ? bias : bias - a.scale * square;
  // The merge turns this logit of a particle on itself into a weight.
  if (a.score == SHIFT && g.row < a.keys) store(a.own, g.batch, g.row, 0, bias + a.scale * square);
}
