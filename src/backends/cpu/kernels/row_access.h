#pragma once

// Reading and writing a Row a vector at a time, whatever its dtype and length.

#include "backends/cpu/kernels/declarations.h"

namespace bitlens::cpu::BITLENS_ISA {

[[gnu::noinline]] inline Floats read_tail(DType dtype, const std::byte* from, int64_t count) {
  std::byte padded[kVectorBytes] = {};
  if (count > 0) __builtin_memcpy(padded, from, count * size_of(dtype));
  return load_as(dtype, padded);
}

[[gnu::noinline]] inline void write_tail(DType dtype, Floats values, std::byte* to, int64_t count) {
  std::byte padded[kVectorBytes];
  store_as(dtype, values, padded);
  __builtin_memcpy(to, padded, count * size_of(dtype));
}

/// The elements from `index` on, with zeros past the end.
[[gnu::always_inline]] inline Floats read(const Row& row, int64_t index) {
  const std::byte* from = row.data + index * size_of(row.dtype);
  if (index + kLanes > row.size) [[unlikely]]
    return read_tail(row.dtype, from, row.size - index);
  return load_as(row.dtype, from);
}

[[gnu::always_inline]] inline Floats read(const float* values, int64_t size, int64_t index) {
  const auto* from = reinterpret_cast<const std::byte*>(values + index);
  if (index + kLanes > size) [[unlikely]]
    return read_tail(DType::f32, from, size - index);
  return load<Floats>(from);
}

/// Writes the elements from `index` on, and nothing past the end.
[[gnu::always_inline]] inline void write(const Row& row, int64_t index, Floats values) {
  std::byte* to = row.data + index * size_of(row.dtype);
  if (index + kLanes > row.size) [[unlikely]]
    return write_tail(row.dtype, values, to, row.size - index);
  store_as(row.dtype, values, to);
}

}  // namespace bitlens::cpu::BITLENS_ISA
