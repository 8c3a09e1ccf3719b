// Element-wise passes: shrinkage alone, and fused into the step's key bias and final blend.
//
// The arithmetic comes from the core's formulas, which build.rs prints as structs with an `eval`.
// These passes are bound by memory, so each thread moves whole 16-byte words and issues all its
// loads before it uses one.
#pragma once
#include "common.cuh"

DEVICE float at(const Factor& factor, u64 column) { return factor.columns ? factor.columns[column] : factor.uniform; }

// A thread's packet is two runs of four elements, starting at `starts`. They are adjacent if
// either side is f16. Otherwise they are a block apart, so that a warp's words are contiguous.
constexpr int RUN = PACKET / 2;

DEVICE void load_packet(float (&x)[PACKET], const u8* data, u32 width, const u64 (&starts)[2]) {
  if (width == 2) {
    const uint4 word = *reinterpret_cast<const uint4*>(data + 2 * starts[0]);
    const u32 pairs[] = {word.x, word.y, word.z, word.w};
    UNROLLED (int i = 0; i < PACKET; i++) x[i] = from_half(u16(pairs[i / 2] >> i % 2 * 16));
  } else {
    UNROLLED (int r = 0; r < 2; r++) load_vector<RUN>(x + r * RUN, reinterpret_cast<const float*>(data) + starts[r]);
  }
}

DEVICE void store_packet(const float (&x)[PACKET], u8* data, u32 width, const u64 (&starts)[2]) {
  if (width == 2) {
    *reinterpret_cast<uint4*>(data + 2 * starts[0]) = {pack_halves(x[0], x[1]), pack_halves(x[2], x[3]),
                                                       pack_halves(x[4], x[5]), pack_halves(x[6], x[7])};
  } else {
    *reinterpret_cast<float4*>(data + 4 * starts[0]) = {x[0], x[1], x[2], x[3]};
    *reinterpret_cast<float4*>(data + 4 * starts[1]) = {x[4], x[5], x[6], x[7]};
  }
}

template <class Formula> DEVICE void map(const Map& a) {
  constexpr int I = Formula::INPUTS, K = Formula::COEFFICIENTS;
  const bool adjacent = a.input_width == 2 || a.out_width == 2;
  const u64 first = u64(blockIdx.x) * THREADS * PACKET + threadIdx.x * (adjacent ? PACKET : RUN);
  const u64 starts[2] = {first, first + (adjacent ? RUN : THREADS * RUN)};
  float x[I + 1], k[K + 1];

  if (starts[1] + RUN > a.size) {  // The ragged end goes element by element.
#pragma unroll 1
    for (int e = 0; e < PACKET; e++) {
      const u64 index = (e < RUN ? starts[0] : starts[1]) + e % RUN;
      if (index >= a.size) return;
      UNROLLED (int i = 0; i < I; i++) x[i] = load(a.inputs[i], a.input_width, index);
      UNROLLED (int i = 0; i < K; i++) k[i] = at(a.factors[i], index % a.dim);
      store(a.out, a.out_width, index, Formula::eval(x, k));
    }
    return;
  }

  float inputs[I + 1][PACKET], out[PACKET];
  UNROLLED (int i = 0; i < I; i++) load_packet(inputs[i], a.inputs[i], a.input_width, starts);
  bool by_column = false;
  UNROLLED (int i = 0; i < K; i++) by_column |= a.factors[i].columns != nullptr, k[i] = a.factors[i].uniform;
  u64 column = 0;
  UNROLLED (int e = 0; e < PACKET; e++) {
    if (by_column) {
      column = e % RUN == 0 ? starts[e / RUN] % a.dim : column + 1 == a.dim ? 0 : column + 1;
      UNROLLED (int i = 0; i < K; i++) k[i] = at(a.factors[i], column);
    }
    UNROLLED (int i = 0; i < I; i++) x[i] = inputs[i][e];
    out[e] = Formula::eval(x, k);
  }
  store_packet(out, a.out, a.out_width, starts);
}

template <class Formula> DEVICE void row_sum(const RowSum& a) {
  constexpr int K = Formula::COEFFICIENTS;
  const u64 row = thread_index() / a.lanes, first = row * a.terms, first_column = first % a.dim;
  const u32 lane = threadIdx.x % a.lanes;
  double sum = 0;
  for (u64 term = lane; row < a.sums && term < a.terms; term += a.lanes) {
    double x[] = {a.input[first + term]}, k[K + 1];
    UNROLLED (int i = 0; i < K; i++) k[i] = at(a.factors[i], first_column + term);
    sum += Formula::eval(x, k);
  }
  sum = sum_lanes(sum, a.lanes);
  if (row < a.sums && lane == 0) a.out[row] = sum;
}
