// The kernels as CUDA entry points.

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "backends/cuda/launch.h"

#ifdef __CUDACC__
#include "backends/cuda/ptx.h"
#else
#include <emulated_ptx.h>
#endif

namespace bitlens::BITLENS_CUDA {
namespace {

using namespace gpu;

// clang-format off
#include "backends/cuda/dialect.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/cuda/kernels/prepared_input.h"
#include "backends/cuda/kernels/row_products.h"
#include "backends/cuda/kernels/gemv.h"
#include "backends/cuda/kernels/mma_attention.h"
// clang-format on

// Asking for only one block on each multiprocessor keeps the compiler from spilling to fit more.
#define BITLENS_PLAIN_ENTRY(name, Job) \
  __global__ void __launch_bounds__(kBlockThreads, 1) name##_entry(const Job job) { name(job); }
#define BITLENS_TYPED_ENTRY(name, Job)                                              \
  template <int kDtype>                                                             \
  __global__ void __launch_bounds__(kBlockThreads, 1) name##_entry(const Job job) { \
    name<kDtype>(job); /* NOLINT(bugprone-macro-parentheses) */                     \
  }
BITLENS_GPU_KERNELS(BITLENS_PLAIN_ENTRY, BITLENS_TYPED_ENTRY)

// These are never started below compute capability 8.0, so they are not compiled for it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr bool kHasNativeKernels = false;
#else
constexpr bool kHasNativeKernels = true;
#endif
#define BITLENS_NATIVE_ENTRY(name, Job, threads, blocks) \
  __global__ void __launch_bounds__(threads, blocks)     \
      name##_entry(const __grid_constant__ Job job) {    \
    if (kHasNativeKernels) name(job);                    \
  }
BITLENS_NATIVE_KERNELS(BITLENS_NATIVE_ENTRY)

}  // namespace

#define BITLENS_PLAIN_CASE(name, Job) \
  case gpu::Kernel::name:             \
    return {handle_of<name##_entry>(), kBlockThreads};
#define BITLENS_TYPED_CASE(name, Job)                                                 \
  case gpu::Kernel::name:                                                             \
    if (dtype == DType::f32) return {handle_of<name##_entry<kF32>>(), kBlockThreads}; \
    if (dtype == DType::f16) return {handle_of<name##_entry<kF16>>(), kBlockThreads}; \
    return {handle_of<name##_entry<kBf16>>(), kBlockThreads};
#define BITLENS_NATIVE_CASE(name, Job, threads, blocks) \
  case gpu::Kernel::name: return {handle_of<name##_entry>(), threads};

Entry entry_of(gpu::Kernel kernel, DType dtype) {
  switch (kernel) {
    BITLENS_GPU_KERNELS(BITLENS_PLAIN_CASE, BITLENS_TYPED_CASE)
    BITLENS_NATIVE_KERNELS(BITLENS_NATIVE_CASE)
  }
  return {};
}

}  // namespace bitlens::BITLENS_CUDA
