// A network's velocity f, its divergence, and Jᵀs + ∇div f, in one pass. The symbols and the
// algebra are those of core/src/score/network.rs.
//
// A warp takes four particles through the whole network, so it never waits for another. Its
// vectors are [unit][particle], and it reads weights 16 bytes a lane from copies made beforehand.
#include "common.cuh"

DEVICE float logistic(float z) { return 1 / (1 + expf(-z)); }
DEVICE float softplus(float z) { return (z < 0 ? 0 : z) + log1pf(expf(-fabsf(z))); }

#include "activations.cuh"  // Printed from the core's `Activation::jet`.

// A matrix as [input][output], with each row padded by zeros to a multiple of four.
struct Matrix {
  float* data;
  u32 inputs, outputs;

  DEVICE u32 stride() const { return div_ceil(outputs, 4) * 4; }

  // Writes this thread's entry, if it has one.
  template <class Entry> DEVICE void fill(Entry entry) const {
    if (thread_index() >= u64(inputs) * stride()) return;
    const u32 input = thread_index() / stride(), output = thread_index() % stride();
    data[thread_index()] = output < outputs ? entry(output, input) : 0;
  }
};

DEVICE Matrix forward(const Layer& layer) { return {layer.forward, layer.inputs, layer.outputs}; }
DEVICE Matrix backward(const Layer& layer) { return {layer.backward, layer.outputs, layer.inputs}; }
DEVICE float weight(const Layer& layer, u32 output, u32 input) {
  return layer.weights[u64(output) * layer.inputs + input];
}

template <class Entry> DEVICE void fill_both(const Layer& layer, Entry entry) {
  forward(layer).fill(entry);
  backward(layer).fill([&](u32 input, u32 output) { return entry(output, input); });
}

// Makes what depends on the weights alone. One thread an entry of the largest matrix.
KERNEL(trace_prepare, Fields, THREADS) {
  for (u32 l = 0; l <= a.hidden; l++) fill_both(a.layers[l], [&](u32 j, u32 k) { return weight(a.layers[l], j, k); });
  if (a.skip.weights) fill_both(a.skip, [&](u32 j, u32 k) { return weight(a.skip, j, k); });

  const auto round_trip = [&](u32 j, u32 k) {  // (W_1 V)[j, k]
    float sum = 0;
#pragma unroll 8
    for (u32 i = 0; i < a.dim; i++) sum += weight(a.layers[0], j, i) * weight(a.layers[a.hidden], i, k);
    return sum;
  };
  if (a.hidden == 1) forward(a.coupling).fill([&](u32 j, u32) { return round_trip(j, j); });
  if (a.hidden == 2) fill_both(a.coupling, [&](u32 k, u32 j) { return weight(a.layers[1], k, j) * round_trip(j, k); });
}

struct TraceWarp {
  static constexpr int P = TRACE_PARTICLES;
  const Fields& a;
  float* room;
  const u32 lane = threadIdx.x % 32;  // Element-wise passes give it particle lane % P.

  DEVICE float* vector(u32 index) const { return room + u64(index) * a.widest * P; }
  DEVICE float* p(u32 l) const { return vector(TRACE_VECTORS + l); }
  DEVICE float* q(u32 l) const { return p(a.hidden + l); }
  DEVICE float* e(u32 l) const { return p(2 * a.hidden + l); }
  DEVICE float* tangent(u32 l) const { return p(3 * a.hidden + l); }  // Only in deep networks.

  // Calls `visit(element, unit)` over a vector.
  template <class Visit> DEVICE void each(u32 units, Visit visit) const {
    for (u32 unit = lane / P; unit < units; unit += 32 / P) visit(unit * P + lane % P, unit);
    __syncthreads();
  }

  // out = m in, or out += m in. A lane sums four outputs for all the particles. Where there are
  // too few outputs to go round, lanes share the inputs too.
  DEVICE void multiply(const Matrix m, const float* in, float* out, bool add = false) const {
    u32 across = 1;
    while (across < 32 && across * 4 < m.outputs) across *= 2;
    for (u32 first = 0; first < m.outputs; first += across * 4) {
      const u32 unit = first + (lane & (across - 1)) * 4, part = lane / across, parts = 32 / across;
      float sums[4][P] = {};
#pragma unroll 4
      for (u32 k = unit < m.outputs ? part : m.inputs; k < m.inputs; k += parts) {
        float w[4], x[P];
        load_vector<4>(w, m.data + u64(k) * m.stride() + unit);
        load_vector<P>(x, in + k * P);
        UNROLLED (int i = 0; i < 4 * P; i++) sums[i / P][i % P] += w[i / P] * x[i % P];
      }
      for (u32 step = across; step < 32; step *= 2) {
        UNROLLED (int i = 0; i < 4 * P; i++) sums[i / P][i % P] += __shfl_xor_sync(ALL_LANES, sums[i / P][i % P], step);
      }
      UNROLLED (u32 j = 0; j < 4; j++) {
        if (part != 0 || unit + j >= m.outputs) continue;
        float old[P] = {}, *to = out + (unit + j) * P;
        if (add) load_vector<P>(old, to);
        *reinterpret_cast<float4*>(to) = {old[0] + sums[j][0], old[1] + sums[j][1], old[2] + sums[j][2],
                                          old[3] + sums[j][3]};
      }
    }
    __syncthreads();
  }

  // Fills e: in closed form for one or two layers, and otherwise by a pass each way a coordinate.
  DEVICE void couple(float* here, float* next) const {
    if (a.hidden == 1) return each(a.layers[0].outputs, [&](u32 i, u32 j) { e(0)[i] = a.coupling.forward[j]; });
    if (a.hidden == 2) return multiply(forward(a.coupling), p(0), e(1)), multiply(backward(a.coupling), p(1), e(0));
    for (u32 c = 0; c < a.dim; c++) {
      each(a.layers[0].outputs, [&](u32 i, u32 j) { tangent(0)[i] = weight(a.layers[0], j, c); });
      for (u32 l = 1; l < a.hidden; l++) {
        each(a.layers[l].inputs, [&](u32 i, u32) { next[i] = p(l - 1)[i] * tangent(l - 1)[i]; });
        multiply(forward(a.layers[l]), next, tangent(l));
      }
      each(a.layers[a.hidden].inputs, [&](u32 i, u32 j) { here[i] = weight(a.layers[a.hidden], c, j); });
      for (u32 l = a.hidden; l--;) {
        each(a.layers[l].outputs, [&](u32 i, u32) {
          e(l)[i] = (c ? e(l)[i] : 0) + tangent(l)[i] * here[i];
          next[i] = p(l)[i] * here[i];
        });
        if (l) multiply(backward(a.layers[l]), next, here);
      }
    }
  }

  DEVICE void run(u32 first_row) const {
    float *x = vector(0), *s = vector(1), *here = vector(2), *next = vector(3);
    const u32 row = min(first_row + lane % P, a.rows - 1);
    const bool mine = first_row + lane % P < a.rows;
    each(a.dim, [&](u32 i, u32 c) { x[i] = load(a.position, 0, row, c), s[i] = load(a.score, 0, row, c); });

    for (u32 l = 0; l < a.hidden; l++) {
      multiply(forward(a.layers[l]), l ? here : x, next);
      each(a.layers[l].outputs, [&](u32 i, u32 j) {
        const float z = next[i] + (a.layers[l].bias[j] + (l ? 0 : a.time_weights[j] * a.time));
        jet(a.activation, z, here[i], p(l)[i], q(l)[i]);
      });
    }
    const Layer& output = a.layers[a.hidden];
    multiply(forward(output), here, next);
    if (a.skip.weights) multiply(forward(a.skip), x, next, true);
    each(a.dim, [&](u32 i, u32 c) {
      if (mine) store(a.velocity, 0, row, c, next[i] + output.bias[c]);
    });

    couple(here, next);
    float divergence = 0;
    each(a.layers[0].outputs, [&](u32 i, u32) { divergence += p(0)[i] * e(0)[i]; });
    each(a.skip.outputs, [&](u32, u32 c) { divergence += weight(a.skip, c, c); });
    for (u32 step = P; step < 32; step *= 2) divergence += __shfl_xor_sync(ALL_LANES, divergence, step);
    if (mine && lane < P) store(a.divergence, 0, row, 0, divergence);

    multiply(backward(output), s, here);
    for (u32 l = a.hidden; l--;) {
      each(a.layers[l].outputs, [&](u32 i, u32) { next[i] = p(l)[i] * here[i] + q(l)[i] * e(l)[i]; });
      multiply(backward(a.layers[l]), next, here);
    }
    if (a.skip.weights) multiply(backward(a.skip), s, here, true);
    each(a.dim, [&](u32 i, u32 c) {
      if (mine) store(a.pull, 0, row, c, here[i]);
    });
  }
};

// A block is one warp. Its vectors are in shared memory, or in `a.overflow` if they are too large.
KERNEL(trace_fields, Fields, 32) {
  const TraceWarp warp{a, a.overflow ? a.overflow + blockIdx.x * a.room : dynamic_shared<float>()};
  for (u32 row = blockIdx.x * TRACE_PARTICLES; row < a.rows; row += gridDim.x * TRACE_PARTICLES) warp.run(row);
}
