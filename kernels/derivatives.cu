// What a tape needs besides cuBLAS: strided sums of products, blocks of attention weights, and
// element-wise functions with their partial derivatives.
#include "elementwise.cuh"

DEVICE float& entry(const Strided& matrix, u64 row, u64 column) {
  return matrix.data[row * matrix.row_stride + column * matrix.column_stride];
}

// A group of lanes for each share of each entry of `to`. They sum in a fixed order, so the bits repeat.
KERNEL(strided_add, Add, THREADS) {
  const u64 group = thread_index() / a.lanes, index = group / a.shares, terms = a.summed_rows * a.summed_columns;
  const u64 row = index / a.columns, column = index % a.columns;
  const u32 lane = threadIdx.x % a.lanes;
  const bool of_shares = a.partial && a.shares == 1;
  float sum = 0, lost = 0;  // Kahan's sum, since one lane may take very many terms.
  for (u64 term = group % a.shares * a.lanes + lane; row < a.rows && term < terms; term += a.shares * a.lanes) {
    const u64 i = row + term / a.summed_columns, j = column + term % a.summed_columns;
    const float next_term =
        of_shares ? a.partial[index * terms + term] : product(entry(a.a, i, j), a.b.data ? entry(a.b, i, j) : 1.0f);
    const float x = next_term - lost, next = sum + x;
    lost = fabsf(next) < INFINITY ? (next - sum) - x : 0, sum = next;
  }
  sum = sum_lanes(sum, a.lanes);
  if (row >= a.rows || lane != 0) return;
  if (a.shares > 1) {
    a.partial[group] = sum;
  } else {
    entry(a.to, row, column) += a.scale * sum;
  }
}

// A warp for each query. A lane reads back only what it wrote.
KERNEL(softmax_weights, Weights, THREADS) {
  const u64 query = thread_index() / 32;
  if (query >= a.queries) return;
  const u32 lane = threadIdx.x % 32;
  const int64_t own = int64_t(a.level + query);
  const u64 reach = own < 0 ? 0 : min(u64(own) + 1, a.keys), seen = a.causal ? reach : a.keys;
  const double origin = a.wide_bias ? a.wide_bias[(reach ? reach - 1 : 0) * a.bias_stride] : 0;
  float* row = a.out + query * a.keys;

  float peak = -FLT_MAX, total = 0;  // Above -inf, so that hidden keys get no weight rather than NaN.
  for (u64 key = lane; key < seen; key += 32) {
    float score = a.wide_bias ? float(a.wide_bias[key * a.bias_stride] - origin) : 0;
    for (u32 c = 0; c < a.dim; c++) {
      const float q = entry(a.q, query, c), k = entry(a.k, key, c);
      score += a.score == DOT ? q * k : (k - q) * (q - k);
    }
    row[key] = a.scale * score + (a.bias ? a.bias[key * a.bias_stride] : 0);
    peak = max(peak, row[key]);
  }
  peak = max_lanes(peak, 32);
  for (u64 key = lane; key < seen; key += 32) total += row[key] = expf(row[key] - peak);
  total = sum_lanes(total, 32);
  for (u64 key = lane; key < a.keys; key += 32) row[key] = key < seen && total != 0 ? row[key] / total : 0;
}

// A thread for each element. build.rs prints each function as a struct with an `eval`.
template <class Function> DEVICE void evaluate(const Evaluate& a) {
  const u64 index = thread_index();
  if (index >= a.size) return;
  float x[Function::ARGUMENTS], y[Function::RESULTS];
  UNROLLED (int i = 0; i < Function::ARGUMENTS; i++) x[i] = at(a.arguments[i], a.repeated >> i & 1 ? 0 : index);
  Function::eval(x, a.by, y);
  UNROLLED (int i = 0; i < Function::RESULTS; i++) a.results[i][index] = y[i];
}
