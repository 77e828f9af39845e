#pragma once

#include <cstddef>
#include <cstdint>

#include "bitlens/types.h"

namespace bitlens {

/// A view of a contiguous row-major matrix of activations, in a back end's memory.
struct Tensor {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t size() const { return rows * columns; }

  std::byte* at(int64_t row, int64_t column = 0) const {
    return data + (row * columns + column) * size_of(dtype);
  }

  Tensor slice(int64_t first_row, int64_t count) const {
    return {at(first_row), dtype, count, columns};
  }

  /// The same elements in rows of `width`: `[tokens, heads·d]` becomes `[tokens·heads, d]`.
  Tensor with_columns(int64_t width) const { return {data, dtype, size() / width, width}; }
};

}  // namespace bitlens
