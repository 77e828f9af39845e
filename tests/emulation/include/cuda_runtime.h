#pragma once

// As much of the CUDA runtime as src/backends/cuda uses, on the CPU. Work waits in the stream until
// it is synchronized, as it may on a GPU.

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.

#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ thread_local

// The namespace keeps these apart from the real runtime, which a test may link too.
inline namespace emulated_runtime {

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  constexpr dim3(unsigned width = 1) : x(width) {}  // NOLINT(google-explicit-constructor)
  unsigned x;
};

extern constinit thread_local dim3 blockIdx;
extern constinit thread_local dim3 threadIdx;

void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int distance);

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }

inline int __float2int_rn(float value) { return static_cast<int>(std::lrint(value)); }

/// Each nibble of `selector` picks one of the eight bytes of x and then y.
inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  const uint64_t bytes = x | uint64_t{y} << 32;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (low | uint64_t{high} << 32) >> (shift & 31);
}

/// c + the two 16-bit halves of a times the low two bytes of b, all signed.
inline int __dp2a_lo(int a, int b, int c) {
  return c + static_cast<int16_t>(a) * static_cast<int8_t>(b) +
         (a >> 16) * static_cast<int8_t>(b >> 8);
}

inline int __dp2a_hi(int a, int b, int c) { return __dp2a_lo(a, b >> 16, c); }

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorLaunchFailure,
  cudaErrorInvalidResourceHandle
};
enum cudaDataType { CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF };
constexpr unsigned cudaStreamNonBlocking = 1;
constexpr unsigned cudaHostAllocMapped = 2;

struct Stream;
using cudaStream_t = Stream*;
struct Graph;
using cudaGraph_t = Graph*;
using cudaGraphExec_t = Graph*;
struct Node;
using cudaGraphNode_t = Node*;

struct cudaKernelNodeParams {
  void* func;
  dim3 gridDim;
  dim3 blockDim;
  unsigned sharedMemBytes;
  void** kernelParams;
  void** extra;
};

/// What a kernel's handle points to. It copies the argument, and gives what each thread runs.
using Binder = std::function<void()> (*)(const void* argument);

struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int major;
  int minor;
};

/// What each of the two emulated GPUs is like, which a test may change.
cudaDeviceProp& emulated_gpu();

cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDevice(int* device);  ///< −1 in a thread that has no context.
cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);

cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned flags);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);

/// `work` returns whether it kept to CUDA's rules. The stream's GPU must be the current one.
cudaError_t enqueue(cudaStream_t stream, std::function<bool()> work);
cudaError_t enqueue_grid(cudaStream_t stream, dim3 grid, dim3 block, std::function<void()> thread);

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream);

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count,
                                   const cudaKernelNodeParams* parameters);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          uint64_t flags);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);
cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);

}  // namespace emulated_runtime

// NOLINTEND(readability-identifier-naming)
