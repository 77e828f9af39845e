#pragma once

// What only nvcc compiles. The tests' emulation has its own version of each.

namespace bitlens::BITLENS_CUDA {

/// How the runtime names a kernel.
template <auto kKernel>
const void* handle_of() {
  return reinterpret_cast<const void*>(kKernel);
}

/// Lets the compiler use global loads and stores, where it would otherwise use generic ones.
__device__ __forceinline__ void assume_global(const void* pointer) {
  __builtin_assume(__isGlobal(pointer));
}

}  // namespace bitlens::BITLENS_CUDA
