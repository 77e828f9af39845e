#pragma once

#include "backends/gpu/device.h"

namespace bitlens::BITLENS_CUDA {

/// A kernel as the CUDA runtime names it, and the threads of each of its blocks.
struct Entry {
  const void* function;
  int threads;
};

Entry entry_of(gpu::Kernel kernel, DType dtype);

}  // namespace bitlens::BITLENS_CUDA
