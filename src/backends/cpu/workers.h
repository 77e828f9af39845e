#pragma once

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels.h"
#include "base/arithmetic.h"
#include "base/os/memory.h"
#include "base/thread_pool.h"

namespace bitlens::cpu {

/// Working memory that grows to the largest request and is then reused.
class Scratch {
 public:
  /// Room for `count` elements, aligned for any vector. What it held may be gone.
  template <class T>
  T* take(int64_t count) {
    const size_t bytes = count * sizeof(T);
    if (bytes > capacity_) {
      memory_ = allocate_pages(bytes + bytes / 2);
      capacity_ = bytes + bytes / 2;
    }
    return reinterpret_cast<T*>(memory_.get());
  }

 private:
  Memory memory_;
  size_t capacity_ = 0;
};

/// What every operation runs on: the threads, and the kernels that they call.
struct Workers {
  const Kernels& kernels;
  ThreadPool pool;

  /// Calls `work(row, thread)` for each row, in parallel if there is enough to share.
  template <class Work>
  void for_each_row(int64_t rows, int64_t row_size, const Work& work) {
    constexpr int64_t kElementsPerTask = 8192;
    const int64_t rows_per_task = divide_up(kElementsPerTask, row_size);
    pool.run(divide_up(rows, rows_per_task), [&](int64_t task, int thread) {
      const int64_t end = std::min(rows, (task + 1) * rows_per_task);
      for (int64_t row = task * rows_per_task; row < end; ++row) work(row, thread);
    });
  }
};

inline Row row_of(const Tensor& tensor, int64_t row) {
  return {tensor.at(row), tensor.dtype, tensor.columns};
}

inline float* floats_at(const Tensor& tensor, int64_t row) {
  return reinterpret_cast<float*>(tensor.at(row));
}

/// Kernels take read-only rows as the same type.
inline Row row_of(const float* values, int64_t size) {
  return {reinterpret_cast<std::byte*>(const_cast<float*>(values)), DType::f32, size};
}

}  // namespace bitlens::cpu
