#pragma once

// src/backends/cuda/ptx.h, on the CPU.

#include <cuda_runtime.h>

inline namespace emulated_runtime {

template <class Job>
Job job_of_kernel(void (*)(Job));

template <auto kKernel>
const void* handle_of() {
  using Job = decltype(job_of_kernel(kKernel));
  static const Binder bind = [](const void* argument) -> std::function<void()> {
    return [job = *static_cast<const Job*>(argument)] { kKernel(job); };
  };
  return &bind;
}

inline void assume_global(const void* /*pointer*/) {}

}  // namespace emulated_runtime
