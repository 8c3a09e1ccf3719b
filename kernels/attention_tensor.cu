// Streaming softmax attention on tensor cores.
//
// A number is one f16, or for f32 accuracy two ("planes") whose sum has 22 bits. A product of
// split numbers takes three multiplications, as low times low is below the rounding.
//
// A warp holds STRIPS strips of 16 queries. Of each 16 x 8 piece of a matrix, lane 4g + t holds
// columns 2t and 2t + 1 of row g in elements 0 and 1, and of row g + 8 in elements 2 and 3.
#include "plan.cuh"

template <int D, int PLANES, int STRIPS = TENSOR_ROWS / PLANES / 16> struct TensorAttention {
  static constexpr int KEYS = D < TENSOR_KEYS ? TENSOR_KEYS : TENSOR_KEYS / 2;
  static constexpr int ROW = PLANES * D, STRIDE = ROW + TENSOR_PAD;
  // The largest weight is 2^14 and not 1, so that f16 holds weights down to 2^-38 of it.
  static constexpr float HEADROOM = 14;

  using Fragment = u32[PLANES][4];
  using Scores = float[STRIPS][KEYS / 8][4];

  float sums[STRIPS][D / 8][4] = {}, reference[STRIPS][2], total[STRIPS][2] = {}, kept[STRIPS][2];
  const u32 lane = threadIdx.x % 32, warp_row = threadIdx.x / 32 * STRIPS * 16;

  static DEVICE void fetch(u16* tile, const u16* from, u32 rows) {
    const u32 first = threadIdx.x * 8, step = blockDim.x * 8;  // A step is a whole number of rows.
    tile += first + first / ROW * TENSOR_PAD, from += first;
#pragma unroll 1
    for (u32 i = first; i < rows * ROW; i += step, tile += step / ROW * STRIDE, from += step) copy_async(tile, from);
  }

  // c += x times the first (`side` 0) or last eight columns of y.
  static DEVICE void multiply(float (&c)[4], const Fragment& x, const Fragment& y, int side) {
    if constexpr (PLANES == 2) {
      mma(c, x[1], y[0][2 * side], y[0][2 * side + 1]);
      mma(c, x[0], y[1][2 * side], y[1][2 * side + 1]);
    }
    mma(c, x[0], y[0][2 * side], y[0][2 * side + 1]);
  }

  DEVICE u32 row_of(int strip, int half) const { return warp_row + strip * 16 + half * 8 + lane / 4; }

  // scores += queries keysᵀ
  DEVICE void score(Scores& scores, const u16* queries, const u16* keys) const {
    queries += (warp_row + lane % 16) * STRIDE + lane / 16 * 8;
    keys += (lane / 16 * 8 + lane % 8) * STRIDE + lane / 8 % 2 * 8;
#pragma unroll 2  // Any more and ptxas loads so far ahead that it spills.
    for (int d = 0; d < D; d += 16) {
      Fragment q[STRIPS], k;
      UNROLLED (int s = 0; s < STRIPS; s++) {
        UNROLLED (int p = 0; p < PLANES; p++) load_matrices(q[s][p], queries + s * 16 * STRIDE + p * D + d);
      }
      UNROLLED (int j = 0; j < KEYS / 16; j++) {
        UNROLLED (int p = 0; p < PLANES; p++) load_matrices(k[p], keys + j * 16 * STRIDE + p * D + d);
        UNROLLED (int i = 0; i < 2 * STRIPS; i++) multiply(scores[i / 2][2 * j + i % 2], q[i / 2], k, i % 2);
      }
    }
  }

  DEVICE void to_logits(Scores& scores, float factor, const float* key_logit) const {
    UNROLLED (int j = 0; j < KEYS / 8; j++) {
      const float2 bias = *reinterpret_cast<const float2*>(key_logit + j * 8 + lane % 4 * 2);
      UNROLLED (int i = 0; i < 4 * STRIPS; i++) {
        float& x = scores[i / 4][j][i % 4];
        x = fmaf(x, factor, i % 2 ? bias.y : bias.x);
      }
    }
  }

  DEVICE void mask(Scores& logits, const Softmax& a, u32 first_query, u32 first_key) const {
    const int diagonal = int(first_query + row_of(0, 0) + 1 + a.keys - a.queries - first_key - lane % 4 * 2);
    UNROLLED (int r = 0; r < 2 * STRIPS; r++) {
      const int visible = diagonal + 8 * r;
      UNROLLED (int j = 0; j < KEYS / 4; j++) {
        if (j / 2 * 8 + j % 2 >= visible) logits[r / 2][j / 2][r % 2 * 2 + j % 2] = -INFINITY;
      }
    }
  }

  // The online softmax: moves each query's reference up to this tile, and exponentiates.
  DEVICE void to_weights(Scores& logits) {
    UNROLLED (int r = 0; r < 2 * STRIPS; r++) {
      const int s = r / 2, half = r % 2;
      float top = NO_LOGIT, sum = 0;
      UNROLLED (int j = 0; j < KEYS / 4; j++) top = max(top, logits[s][j / 2][2 * half + j % 2]);
      top = max(reference[s][half], max_lanes(top, 4) - HEADROOM);
      UNROLLED (int j = 0; j < KEYS / 4; j++) {
        float& x = logits[s][j / 2][2 * half + j % 2];
        sum += x = fast_exp2(x - top);
      }
      kept[s][half] = fast_exp2(reference[s][half] - top);
      total[s][half] = fmaf(total[s][half], kept[s][half], sum);
      reference[s][half] = top;
    }
  }

  // sums = kept * sums + weights values. Tensor cores may round towards zero, which would bias a
  // long one, so each tile starts from zero and is added by the rescaling that is needed anyway.
  DEVICE void accumulate(const Scores& weights, const u16* values) {
    Fragment w[STRIPS][KEYS / 16], v;
    UNROLLED (int s = 0; s < STRIPS; s++) {
      UNROLLED (int i = 0; i < KEYS / 4; i++) {
        const float x = weights[s][i / 2][i % 2 * 2], y = weights[s][i / 2][i % 2 * 2 + 1];
        const u32 high = w[s][i / 4][0][i % 4] = pack_halves(x, y);
        if constexpr (PLANES == 2) w[s][i / 4][1][i % 4] = pack_halves(x - from_half(high), y - from_half(high >> 16));
      }
    }
    values += lane % 16 * STRIDE + lane / 16 * 8;
    UNROLLED (int d = 0; d < D / 16; d++) {
      float tile[2 * STRIPS][4] = {};
      UNROLLED (int j = 0; j < KEYS / 16; j++) {
        UNROLLED (int p = 0; p < PLANES; p++) load_matrices_transposed(v[p], values + j * 16 * STRIDE + p * D + d * 16);
        UNROLLED (int i = 0; i < 2 * STRIPS; i++) multiply(tile[i], w[i / 2][j], v, i % 2);
      }
      UNROLLED (int i = 0; i < 8 * STRIPS; i++) {
        float& sum = sums[i / 8][2 * d + i / 4 % 2][i % 4];
        sum = fmaf(sum, kept[i / 8][i / 2 % 2], tile[i / 4][i % 4]);
      }
    }
  }

  DEVICE void write(const Softmax& a, const Share& share) const {
    UNROLLED (int r = 0; r < 2 * STRIPS; r++) {
      const int s = r / 2, half = r % 2;
      const float row_total = sum_lanes(total[s][half], 4);
      const u32 query = share.first_query + row_of(s, half), first = share.slab * D + lane % 4 * 2;
      if (query >= a.queries) continue;
      const u64 slot = share.slot(a, query);
      if (first == 0) a.references[slot] = reference[s][half], a.totals[slot] = row_total;
      float* out = a.sums + slot * a.value_dim + first;
      UNROLLED (int i = 0; i < D / 4; i++) {
        if (i / 2 * 8 + i % 2 < int(a.value_dim - first)) out[i / 2 * 8 + i % 2] = sums[s][i / 2][2 * half + i % 2];
      }
    }
  }

  DEVICE void run(const Softmax& a) {
    const Packed& p = a.packed;
    const u32 rows = blockDim.x / 32 * STRIPS * 16;
    // Only the widest kernel meets more than D coordinates. It walks over chunks of them.
    const u32 chunks = D == 128 ? div_ceil(a.dim, D) : 1;
    const Share share(a, rows, div_ceil(a.value_dim, D));
    const Plan plan(a, share.batch);
    if (plan.planes != PLANES) return;

    const float factor = a.scale * plan.query_unit * plan.key_unit * (a.score == DOT ? 1 : 2);
    const u16* q = p.q + packed_offset(p, PLANES, p.queries, a.dim, share.batch, share.first_query, 0);
    const u16* k = p.k + packed_offset(p, PLANES, p.keys, a.dim, share.batch, 0, 0);
    const u16* v = p.v + packed_offset(p, PLANES, p.keys, a.value_dim, share.batch, 0, share.slab * D);
    u16 *keys = dynamic_shared<u16>(), *values = keys + KEYS * STRIDE, *queries = values + KEYS * STRIDE;
    const auto fetch_keys = [&](u32 key, u32 chunk) {
      if (chunks > 1 || key == share.first_key) fetch(queries, q + u64(chunk) * p.queries * ROW, rows);
      fetch(keys, k + (u64(chunk) * p.keys + key) * ROW, KEYS);
    };
    const auto land = [] { await_copies(), __syncthreads(); };

    UNROLLED (int r = 0; r < 2 * STRIPS; r++) reference[r / 2][r % 2] = NO_LOGIT;
    if (share.first_key < share.end_key) fetch_keys(share.first_key, 0);
    // Values arrive while scores are computed, and the next keys while values are summed.
#pragma unroll 1
    for (u32 key = share.first_key; key < share.end_key; key += KEYS) {
      Scores scores = {};
      land();  // The keys are here, and the last values are used up.
      fetch(values, v + u64(key) * ROW, KEYS);
#pragma unroll 1
      for (u32 chunk = 1;; chunk++) {
        score(scores, queries, keys);
        land();  // The values are here, and the keys are used up.
        if (chunk == chunks) break;
        fetch_keys(key, chunk);
        land();
      }
      if (key + KEYS < share.end_key) fetch_keys(key + KEYS, 0);
      to_logits(scores, factor, p.key_logit + u64(share.batch) * p.keys + key);
      if (a.causal && key + KEYS > Share::visible(a, share.first_query)) mask(scores, a, share.first_query, key);
      to_weights(scores);
      accumulate(scores, values);
    }
    write(a, share);
  }
};

KERNEL(attention_half_16, Softmax, THREADS) { TensorAttention<16, 1>().run(a); }
KERNEL(attention_half_32, Softmax, THREADS) { TensorAttention<32, 1>().run(a); }
KERNEL(attention_half_64, Softmax, THREADS) { TensorAttention<64, 1>().run(a); }
#if __CUDA_ARCH__ != 750  // Turing copies through registers, and has too few left for two strips of 128.
KERNEL(attention_half_128, Softmax, THREADS) { TensorAttention<128, 1>().run(a); }
#endif
KERNEL(attention_light_128, Softmax, THREADS) { TensorAttention<128, 1, 1>().run(a); }
KERNEL(attention_split_16, Softmax, THREADS) { TensorAttention<16, 2>().run(a); }
KERNEL(attention_split_32, Softmax, THREADS) { TensorAttention<32, 2>().run(a); }
KERNEL(attention_split_64, Softmax, THREADS) { TensorAttention<64, 2>().run(a); }
KERNEL(attention_split_128, Softmax, THREADS) { TensorAttention<128, 2>().run(a); }
