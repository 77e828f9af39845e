#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitlens/types.h"

namespace bitlens {

static_assert(std::endian::native == std::endian::little, "every file format is little-endian");

/// Reads a T from memory of any alignment.
template <class T>
T load_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);

/// These two round to the nearest value, ties to even.
uint16_t float_to_f16(float value);
uint16_t float_to_bf16(float value);

/// The value of a bit pattern of type `dtype`.
float from_bits(uint32_t bits, DType dtype);

/// The bit pattern of the nearest value of type `dtype`.
uint32_t to_bits(float value, DType dtype);

/// Converts `count` elements of type `dtype`, of any alignment, to f32.
void widen(const std::byte* from, DType dtype, int64_t count, float* to);

/// The bit pattern of element `index` of an array of `dtype`.
inline uint32_t load_bits(const std::byte* array, int64_t index, DType dtype) {
  if (dtype == DType::f32) return load_unaligned<uint32_t>(array + 4 * index);
  return load_unaligned<uint16_t>(array + 2 * index);
}

}  // namespace bitlens
