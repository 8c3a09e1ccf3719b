// Holds the stand-in's mma and ldmatrix against CUTLASS, so that a misreading of the PTX manual
// that the kernels and the stand-in share cannot pass.
#include <stdio.h>

#include <initializer_list>

#include "device.h"

int place_in_a(int, int), place_in_b(int, int), place_in_c(int, int), loaded_half(int, int, bool);
int tf32_place_in_a(int, int), tf32_place_in_b(int, int), tf32_place_in_c(int, int);
int turing_place_in_a(int, int), turing_place_in_b(int, int), turing_place_in_c(int, int);

static int checked, wrong;

static void check(bool right) { checked++, wrong += !right; }

// Small integers with no pattern, so that the product is exact.
static int entry_of_a(int place) { return (place * 2654435761u >> 20) % 61 - 30; }
static int entry_of_b(int place) { return entry_of_a(256 + place); }

static void check_mma(int lane) {
  uint32_t a[4], b[2];
  float c[4] = {};
  for (int i = 0; i < 4; i++)
    a[i] = pack_halves(entry_of_a(place_in_a(lane, 2 * i)), entry_of_a(place_in_a(lane, 2 * i + 1)));
  for (int i = 0; i < 2; i++)
    b[i] = pack_halves(entry_of_b(place_in_b(lane, 2 * i)), entry_of_b(place_in_b(lane, 2 * i + 1)));
  mma(c, a, b[0], b[1]);
  for (int i = 0; i < 4; i++) {
    int m = place_in_c(lane, i) % 16, n = place_in_c(lane, i) / 16, expected = 0;
    for (int k = 0; k < 16; k++) expected += entry_of_a(m + 16 * k) * entry_of_b(n + 8 * k);
    check(c[i] == expected);
  }
}

static void check_tf32(int lane) {
  float a[4], c[4] = {};
  for (int i = 0; i < 4; i++) a[i] = entry_of_a(tf32_place_in_a(lane, i));
  mma_tf32(c, a, entry_of_b(tf32_place_in_b(lane, 0)), entry_of_b(tf32_place_in_b(lane, 1)));
  for (int i = 0; i < 4; i++) {
    int m = tf32_place_in_c(lane, i) % 16, n = tf32_place_in_c(lane, i) / 16, expected = 0;
    for (int k = 0; k < 8; k++) expected += entry_of_a(m + 16 * k) * entry_of_b(n + 8 * k);
    check(c[i] == expected);
  }
}

static void check_turing(int lane) {
  for (int i = 0; i < 8; i++) check(turing_place_in_a(lane, i) == place_in_a(lane, i));
  for (int i = 0; i < 4; i++) check(turing_place_in_b(lane, i) == place_in_b(lane, i));
  for (int i = 0; i < 4; i++) check(turing_place_in_c(lane, i) == place_in_c(lane, i));
}

static void check_loads(int lane) {
  uint16_t* row = dynamic_shared<uint16_t>() + 8 * lane;
  for (int i = 0; i < 8; i++) row[i] = 8 * lane + i;
  __syncthreads();
  for (int transposed = 0; transposed < 2; transposed++) {
    uint32_t r[4];
    transposed ? load_matrices_transposed(r, row) : load_matrices(r, row);
    for (int i = 0; i < 8; i++) check(uint16_t(r[i / 2] >> i % 2 * 16) == loaded_half(lane, i, transposed));
  }
}

int main() {
  const auto run = [](const void*) {
    for (const auto part : {check_mma, check_tf32, check_turing, check_loads}) part(threadIdx.x);
  };
  emulator::run_grid({"layouts", run, 32}, nullptr, 1, 32, 512);
  printf("%d of %d fragment elements differ from CUTLASS\n", wrong, checked);
  return wrong || !checked;
}
