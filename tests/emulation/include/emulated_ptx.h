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

template <class T>
void load_global(T& bits, uint64_t address) {
  bits = *reinterpret_cast<const T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline int fresh_block_index() { return static_cast<int>(blockIdx.x); }
inline void prefetch_to_l2(uint64_t /*address*/) {}

void load_transposed(unsigned (&matrices)[4], const void* row);
void multiply_fragments(bool is_bf16, float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                        unsigned b1);

template <bool kIsBf16>
void multiply_fragments(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  multiply_fragments(kIsBf16, sums, a, b0, b1);
}

}  // namespace emulated_runtime
