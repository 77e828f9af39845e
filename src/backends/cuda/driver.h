#pragma once

#include <cuda_runtime.h>

namespace bitlens::BITLENS_CUDA {

/// The driver's cuCtxGetCurrent and cuCtxSetCurrent.
struct Driver {
  int (*get_context)(void** context);
  int (*set_context)(void* context);
};

/// Throws if there is no NVIDIA driver.
Driver load_driver();

/// Makes a GPU the calling thread's while it lives. It then restores the context itself, because
/// cudaSetDevice() would take memory on GPU 0 for a thread that had none.
class CurrentGpu {
 public:
  CurrentGpu(const Driver& driver, int number) : driver_(driver) {
    driver.get_context(&before_);
    status = cudaSetDevice(number);
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu() { driver_.set_context(before_); }

  cudaError_t status;

 private:
  Driver driver_;
  void* before_ = nullptr;
};

}  // namespace bitlens::BITLENS_CUDA
