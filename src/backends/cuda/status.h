#pragma once

#include <cuda_runtime.h>

#include "base/error.h"

namespace bitlens::BITLENS_CUDA {

inline void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess) fail("CUDA cannot {}: {}", action, cudaGetErrorString(status));
}

}  // namespace bitlens::BITLENS_CUDA
