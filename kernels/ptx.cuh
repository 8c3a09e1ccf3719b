// Everything that only a GPU can do. tests/emulator/device.h gives the same names to a host compiler.
#pragma once
#include <cuda_fp16.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__

// Starts a kernel. Its one parameter, `a`, is a struct from cuda/arguments.rs. Without the
// bound of one block, ptxas spills registers to fit more blocks.
#define KERNEL(name, Arguments, threads) \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(const __grid_constant__ Arguments a)

template <class T> DEVICE T* dynamic_shared() {
  extern __shared__ __align__(16) char memory[];
  return reinterpret_cast<T*>(memory);
}

DEVICE uint32_t shared_address(const void* p) { return uint32_t(__cvta_generic_to_shared(p)); }

// Reads a word that other blocks may be changing.
DEVICE uint32_t load_relaxed(const uint32_t* p) { return *static_cast<const volatile uint32_t*>(p); }

// 2^x within 2 ulp. -inf gives 0, as does anything whose result is subnormal.
DEVICE float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Rounds two floats to f16, with `x` in the low bits.
DEVICE uint32_t pack_halves(float x, float y) {
  const __half2_raw pair = __floats2half2_rn(x, y);
  return pair.x | uint32_t(pair.y) << 16;
}

DEVICE float from_half(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }

// Loads four 8 x 8 matrices of f16. Lane 8i + j names row j of matrix i, and lane 4g + t
// receives elements 2t and 2t + 1 of row g of each.
DEVICE void load_matrices(uint32_t (&r)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row))
               : "memory");
}

DEVICE void load_matrices_transposed(uint32_t (&r)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row))
               : "memory");
}

#if __CUDA_ARCH__ >= 800

// c (16 x 8, f32) += a (16 x 16, f16) b (16 x 8, f16).
DEVICE void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

constexpr bool HAS_TF32 = true;

// Rounds to the 11 bits of TF32.
DEVICE float round_tf32(float x) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return __uint_as_float(bits);
}

// c (16 x 8) += a (16 x 8, TF32) b (8 x 8, TF32). Lane 4g + t holds a[g][t], a[g + 8][t], a[g][t + 4]
// and a[g + 8][t + 4], and b[t][g] and b[t + 4][g].
DEVICE void mma_tf32(float (&c)[4], const float (&a)[4], float b0, float b1) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
                 "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

// Starts a copy of 16 aligned bytes from global to shared memory.
DEVICE void copy_async(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
}

// Waits for this thread's copies. Other threads see them after a barrier.
DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#else  // Turing has no k16 shape, no TF32 and no asynchronous copies.

constexpr bool HAS_TF32 = false;
DEVICE float round_tf32(float x) { return x; }
DEVICE void mma_tf32(float (&)[4], const float (&)[4], float, float) { __trap(); }

DEVICE void mma_k8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a0), "r"(a1), "r"(b));
}

DEVICE void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  mma_k8(c, a[0], a[1], b0);
  mma_k8(c, a[2], a[3], b1);
}

DEVICE void copy_async(void* to, const void* from) { *static_cast<uint4*>(to) = *static_cast<const uint4*>(from); }

DEVICE void await_copies() {}

#endif
