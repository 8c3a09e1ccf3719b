// NVIDIA's own statement of the fragment layouts. It is apart from layouts.cpp because CUDA's
// headers define the names that device.h does.
#include <cute/tensor.hpp>
// The traits need the tensor header first.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

using Ampere = cute::MMA_Traits<cute::SM80_16x8x16_F32F16F16F32_TN>;
using Tf32 = cute::MMA_Traits<cute::SM80_16x8x8_F32TF32TF32F32_TN>;
using Turing = cute::MMA_Traits<cute::SM75_16x8x8_F32F16F16F32_TN>;

// Where element i of a lane's fragment lies: at m + 16 k in A, n + 8 k in B, and m + 16 n in C.
int place_in_a(int lane, int i) { return Ampere::ALayout{}(lane, i); }
int place_in_b(int lane, int i) { return Ampere::BLayout{}(lane, i); }
int place_in_c(int lane, int i) { return Ampere::CLayout{}(lane, i); }

int tf32_place_in_a(int lane, int i) { return Tf32::ALayout{}(lane, i); }
int tf32_place_in_b(int lane, int i) { return Tf32::BLayout{}(lane, i); }
int tf32_place_in_c(int lane, int i) { return Tf32::CLayout{}(lane, i); }

// The same for the two k8 products that stand for one k16 product on Turing.
int turing_place_in_a(int lane, int i) { return Turing::ALayout{}(lane, i % 4) + i / 4 * 8 * 16; }
int turing_place_in_b(int lane, int i) { return Turing::BLayout{}(lane, i % 2) + i / 2 * 8 * 8; }
int turing_place_in_c(int lane, int i) { return Turing::CLayout{}(lane, i); }

// Which of the 256 halves that ldmatrix.x4 reads becomes a lane's element i.
int loaded_half(int lane, int i, bool transposed) {
  using Plain = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>::DstLayout;
  using Transposed = cute::Copy_Traits<cute::SM75_U16x8_LDSM_T>::DstLayout;
  return (transposed ? Transposed{}(lane, 16 * i) : Plain{}(lane, 16 * i)) / 16;
}
