// The part of cuBLAS that the backend calls, after its manual. driver.cpp includes it, and the
// Makefile links the library under both names. It refuses what cuBLAS refuses, and stray addresses.
#pragma once

namespace {

constexpr int BLAS_SUCCESS = 0, BLAS_INVALID_VALUE = 7, BLAS_PLAIN = 0, BLAS_TRANSPOSED = 1;

// The operand op(X), of `rows` by `columns`, where X is stored by columns `lead` apart.
struct Operand {
  const float* data;
  int operation, rows, columns, lead;

  size_t index(size_t i, size_t j) const { return operation == BLAS_PLAIN ? i + j * lead : j + i * lead; }

  bool is_valid() const {
    return (operation == BLAS_PLAIN || operation == BLAS_TRANSPOSED) && rows > 0 && columns > 0 &&
           lead >= (operation == BLAS_PLAIN ? rows : columns) &&
           is_allocated(CUdeviceptr(data), (index(rows - 1, columns - 1) + 1) * sizeof(float));
  }
};

}  // namespace

#define BLAS extern "C" __attribute__((visibility("default"))) int

BLAS cublasCreate_v2(void** handle) { return *handle = &the_handle, BLAS_SUCCESS; }
BLAS cublasDestroy_v2(void*) { return BLAS_SUCCESS; }
BLAS cublasSetStream_v2(void*, CUstream) { return BLAS_SUCCESS; }

// C = alpha op(A) op(B) + beta C, summed in f32. If beta is zero, C is not read.
BLAS cublasSgemm_v2(void*, int transa, int transb, int m, int n, int k, const float* alpha, const float* A, int lda,
                    const float* B, int ldb, const float* beta, float* C, int ldc) {
  const std::lock_guard guard(lock);
  const Operand a{A, transa, m, k, lda}, b{B, transb, k, n, ldb}, c{C, BLAS_PLAIN, m, n, ldc};
  if (!a.is_valid() || !b.is_valid() || !c.is_valid()) return BLAS_INVALID_VALUE;
  for (int j = 0; j < n; j++) {
    for (int i = 0; i < m; i++) {
      float sum = 0;
      for (int l = 0; l < k; l++) sum += A[a.index(i, l)] * B[b.index(l, j)];
      C[c.index(i, j)] = *alpha * sum + (*beta == 0 ? 0 : *beta * C[c.index(i, j)]);
    }
  }
  return log("sgemm"), BLAS_SUCCESS;
}
