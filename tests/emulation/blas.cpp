// cublasGemmEx by its definition: C = alpha · op(A) · op(B) + beta · C, all column-major.

#include <algorithm>
#include <vector>

#include "backends/cuda/cublas.h"
#include "base/dtype.h"

inline namespace emulated_runtime {

struct Blas {
  cudaStream_t stream = nullptr;
};

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new Blas;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an invalid value" : "not supported";
}

namespace {

/// `[lines, depth]`, from a matrix whose columns are the lines if `is_by_line`, and else its rows.
std::vector<float> lines_of(const void* matrix, cudaDataType type, int64_t leading, int64_t lines,
                            int64_t depth, bool is_by_line) {
  using bitlens::DType;
  const DType half = type == CUDA_R_16F ? DType::f16 : DType::bf16;
  const DType dtype = type == CUDA_R_32F ? DType::f32 : half;
  std::vector<float> values(lines * depth);
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t i = 0; i < depth; ++i) {
      const int64_t index = is_by_line ? line * leading + i : i * leading + line;
      values[line * depth + i] = bitlens::from_bits(
          bitlens::load_bits(static_cast<const std::byte*>(matrix), index, dtype), dtype);
    }
  }
  return values;
}

/// TF32 has 10 bits of fraction. This truncates, which is the worst that a GPU may do.
float to_tf32(float x) { return __uint_as_float(__float_as_uint(x) & 0xffffe000U); }

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                    int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                    const void* b, cudaDataType b_type, int ldb, const void* beta, void* c,
                    cudaDataType c_type, int ldc, cublasComputeType_t compute,
                    cublasGemmAlgo_t /*algorithm*/) {
  if (m < 0 || n < 0 || k < 0 || lda < std::max(1, op_a == CUBLAS_OP_N ? m : k) ||
      ldb < std::max(1, op_b == CUBLAS_OP_N ? k : n) || ldc < std::max(1, m))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (a_type != b_type || c_type != CUDA_R_32F ||
      (a_type == CUDA_R_16BF && emulated_gpu().major < 8))
    return CUBLAS_STATUS_NOT_SUPPORTED;

  const float factor = *static_cast<const float*>(alpha);
  const float kept = *static_cast<const float*>(beta);
  const cudaError_t status = enqueue(handle->stream, [=] {
    std::vector<float> rows = lines_of(a, a_type, lda, m, k, op_a == CUBLAS_OP_T);
    std::vector<float> columns = lines_of(b, b_type, ldb, n, k, op_b == CUBLAS_OP_N);
    if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
      for (std::vector<float>* operand : {&rows, &columns})
        std::ranges::transform(*operand, operand->begin(), to_tf32);
    }
    for (int64_t column = 0; column < n; ++column) {
      for (int64_t row = 0; row < m; ++row) {
        float sum = 0;
        for (int64_t i = 0; i < k; ++i) sum += rows[row * k + i] * columns[column * k + i];
        float& result = static_cast<float*>(c)[column * ldc + row];
        result = factor * sum + (kept != 0 ? kept * result : 0);
      }
    }
    return true;
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace
}  // namespace emulated_runtime

namespace bitlens::emulated_cuda {

Cublas load_cublas() {
  return {cublasCreate_v2, cublasDestroy_v2, cublasSetStream_v2, cublasGetStatusString, gemm};
}

}  // namespace bitlens::emulated_cuda
