#pragma once

// Tensors with memory of their own, and their values on the host.

#include <span>
#include <vector>

#include "backends/backend.h"

namespace bitlens {

/// A tensor that keeps its memory alive. Copies share it.
struct DeviceTensor : Tensor {
  DeviceTensor() = default;

  /// Zeros.
  DeviceTensor(Backend& backend, DType type, int64_t row_count, int64_t column_count)
      : Tensor{nullptr, type, row_count, column_count},
        memory(backend.allocate(size() * size_of(type))) {
    data = memory.get();
  }

  /// One row of f32 values.
  DeviceTensor(Backend& backend, std::span<const float> values)
      : DeviceTensor(backend, DType::f32, 1, std::ssize(values)) {
    backend.write(values.data(), *this);
  }

  Memory memory;
};

/// Resident f32 values, such as a gain or a bias, as a tensor of one row.
inline Tensor view_of_floats(const float* values, int64_t count) {
  return {reinterpret_cast<std::byte*>(const_cast<float*>(values)), DType::f32, 1, count};
}

/// The elements of an f32 tensor, as operations take them.
inline float* floats_of(const Tensor& tensor) { return reinterpret_cast<float*>(tensor.data); }

inline std::vector<float> read_to_host(Backend& backend, const Tensor& tensor) {
  std::vector<float> values(tensor.size());
  backend.read(tensor, values.data());
  return values;
}

/// `count` resident values on the host, or zeros if `resident` is null.
inline std::vector<float> read_to_host(Backend& backend, const float* resident, int64_t count) {
  if (resident == nullptr) return std::vector<float>(count);
  return read_to_host(backend, view_of_floats(resident, count));
}

}  // namespace bitlens
