#include <cuda_runtime.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/cuda/driver.h"
#include "emulation/threads.h"

inline namespace emulated_runtime {
namespace {

constexpr size_t kAllocationAlignment = 256;

std::mutex memory_mutex;
std::map<void*, size_t> allocations;
size_t allocated_bytes = 0;

/// A GPU's context points to its number.
int gpu_numbers[] = {0, 1};
thread_local void* current_context = nullptr;

}  // namespace

struct Stream {
  void* owner = current_context;
  std::vector<std::function<bool()>> pending;
};

cudaDeviceProp& emulated_gpu() {
  static cudaDeviceProp properties{"emulated on the CPU", size_t{8} << 30, 9, 0};
  return properties;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = std::size(gpu_numbers);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_context = &gpu_numbers[device];
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_context != nullptr ? *static_cast<int*>(current_context) : -1;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::lock_guard lock(memory_mutex);
  *total = emulated_gpu().totalGlobalMem;
  *free = *total - std::min(*total, allocated_bytes);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = emulated_gpu();
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? "threads missed a barrier or a shuffle"
                                         : "invalid argument";
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return posix_memalign(memory, kAllocationAlignment, bytes) == 0 ? cudaSuccess
                                                                  : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  *on_device = on_host;
  return cudaSuccess;
}

/// New memory holds NaNs, so that reading what was never written shows.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  if (current_context == nullptr) return cudaErrorInvalidResourceHandle;
  const std::lock_guard lock(memory_mutex);
  if (allocated_bytes + bytes > emulated_gpu().totalGlobalMem ||
      cudaHostAlloc(memory, bytes, 0) != cudaSuccess)
    return cudaErrorMemoryAllocation;
  std::memset(*memory, 0xff, bytes);
  allocated_bytes += allocations[*memory] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(memory_mutex);
  const size_t bytes = allocations.extract(memory).mapped();
  allocated_bytes -= bytes;
  explicit_bzero(memory, bytes);  // So does using it after it is freed.
  return cudaFreeHost(memory);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new Stream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  for (const auto& work : std::exchange(stream->pending, {})) {
    if (!work()) return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, std::function<bool()> work) {
  if (stream->owner != current_context) return cudaErrorInvalidResourceHandle;
  stream->pending.push_back(std::move(work));
  return cudaSuccess;
}

cudaError_t enqueue_grid(cudaStream_t stream, dim3 grid, dim3 block, std::function<void()> thread) {
  constexpr unsigned kMostThreads = 1024;
  if (grid.x < 1 || grid.x > INT_MAX || block.x < 1 || block.x > kMostThreads ||
      block.x % kWarpThreads != 0)
    return cudaErrorInvalidValue;
  return enqueue(stream, [grid, block, thread = std::move(thread)] {
    for (unsigned index = grid.x; index-- > 0;) {  // Blocks may run in any order.
      if (!run_block(index, block.x, thread)) return false;
    }
    return true;
  });
}

}  // namespace emulated_runtime

namespace bitlens::emulated_cuda {

Driver load_driver() {
  const auto get = [](void** current) {
    *current = current_context;
    return 0;
  };
  const auto set = [](void* current) {
    current_context = current;
    return 0;
  };
  return {get, set};
}

}  // namespace bitlens::emulated_cuda
