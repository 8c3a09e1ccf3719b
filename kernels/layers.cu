// The layers of a language model that are not matrix products: table look-up, layer normalisation
// and the cross-entropy. No kernel uses atomics, so the bits repeat.
#include "common.cuh"

// A thread for each element of the rows.
KERNEL(gather_rows, Lookup, THREADS) {
  const u64 index = thread_index(), token = index / a.dim;
  if (token >= a.count) return;
  const float id = a.ids[token];
  if (id >= 0 && id < a.entries) a.rows[index] += a.table[u64(id) * a.dim + index % a.dim];
}

// A warp for each token. The first token with an id adds the rows of all that have it, in order.
KERNEL(scatter_rows, Lookup, THREADS) {
  const u64 token = thread_index() / 32;
  if (token >= a.count) return;
  const u32 lane = threadIdx.x % 32;
  const float id = a.ids[token];
  if (!(id >= 0 && id < a.entries)) return;
  for (u64 first = 0; first < a.count; first += 32) {
    const bool same = first + lane < a.count && a.ids[first + lane] == id;
    u32 found = sum_lanes(u32(same) << lane, 32);
    for (u64 other = first; found; found >>= 1, other++) {
      if (!(found & 1)) continue;
      if (other < token) return;
      for (u32 c = lane; c < a.dim; c += 32) a.table[u64(id) * a.dim + c] += a.rows[other * a.dim + c];
    }
  }
}

// The mean of a row, and the inverse of its standard deviation. The whole warp must call it.
DEVICE void row_moments(const Normalise& a, const float* x, float& mean, float& scale) {
  float sum = 0, squares = 0;
  for (u32 c = threadIdx.x % 32; c < a.dim; c += 32) sum += x[c];
  mean = sum_lanes(sum, 32) / a.dim;
  for (u32 c = threadIdx.x % 32; c < a.dim; c += 32) squares += (x[c] - mean) * (x[c] - mean);
  scale = 1 / sqrtf(sum_lanes(squares, 32) / a.dim + a.epsilon);
}

// A warp for each row.
KERNEL(normalise_rows, Normalise, THREADS) {
  const u64 row = thread_index() / 32, start = row * a.dim;
  if (row >= a.rows) return;
  float mean, scale;
  row_moments(a, a.x + start, mean, scale);
  for (u32 c = threadIdx.x % 32; c < a.dim; c += 32) a.out[start + c] = (a.x[start + c] - mean) * scale * a.gain[c];
}

// With u the row before its gain and w = gain * adjoint, it adds scale (w - mean w - u mean(w u)).
KERNEL(pull_normalise_rows, Normalise, THREADS) {
  const u64 row = thread_index() / 32, start = row * a.dim;
  if (row >= a.rows) return;
  float mean, scale, plain = 0, along = 0;
  row_moments(a, a.x + start, mean, scale);
  for (u32 c = threadIdx.x % 32; c < a.dim; c += 32) {
    const float w = a.gain[c] * a.adjoint[start + c];
    plain += w, along += w * (a.x[start + c] - mean) * scale;
  }
  plain = sum_lanes(plain, 32) / a.dim, along = sum_lanes(along, 32) / a.dim;
  for (u32 c = threadIdx.x % 32; c < a.dim; c += 32) {
    const float u = (a.x[start + c] - mean) * scale, adjoint = a.adjoint[start + c];
    a.out[start + c] += scale * (a.gain[c] * adjoint - plain - u * along);
    a.gain_terms[start + c] = adjoint * u;
  }
}

// A block for each row of logits. One pass finds the log-sum-exp, and one writes the derivatives.
KERNEL(surprise_rows, Surprise, THREADS) {
  constexpr int WARPS = THREADS / 32;
  __shared__ float peaks[WARPS], totals[WARPS];
  float* logits = a.logits + u64(blockIdx.x) * a.entries;
  float own_peak = -FLT_MAX, total = 0;
  for (u32 c = threadIdx.x; c < a.entries; c += THREADS) {
    const float logit = logits[c];
    if (logit > own_peak) total *= expf(own_peak - logit), own_peak = logit;
    total += expf(logit - own_peak);
  }
  float peak = max_lanes(own_peak, 32);
  total = sum_lanes(total * expf(own_peak - peak), 32);
  if (threadIdx.x % 32 == 0) peaks[threadIdx.x / 32] = peak, totals[threadIdx.x / 32] = total;
  __syncthreads();
  total = 0;
  UNROLLED (int w = 0; w < WARPS; w++) peak = max(peak, peaks[w]);
  UNROLLED (int w = 0; w < WARPS; w++) total += totals[w] * expf(peaks[w] - peak);

  const float target = a.targets[blockIdx.x], share = a.weight / total;
  for (u32 c = threadIdx.x; c < a.entries; c += THREADS) {
    const float gap = logits[c] - peak;
    if (c == target) a.losses[blockIdx.x] = logf(total) - gap;
    logits[c] = share * expf(gap) - (c == target ? a.weight : 0);
  }
}
