#pragma once

// The vector types of the instruction set being compiled. Arithmetic, comparisons and shifts on
// them are the compiler's own; a wrapper adds only what has no operator.

#include <cstddef>
#include <cstdint>

namespace bitlens::cpu::BITLENS_ISA {

constexpr int64_t kVectorBytes = BITLENS_VECTOR_BYTES;
constexpr int64_t kLanes = kVectorBytes / 4;

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int32_t __attribute__((vector_size(kVectorBytes)));
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));

/// The same bits as another type.
template <class To, class From>
To as(From value) {
  return __builtin_bit_cast(To, value);
}

/// Loads and stores at any alignment.
template <class T>
T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(T value, void* to) {
  __builtin_memcpy(to, &value, sizeof value);
}

}  // namespace bitlens::cpu::BITLENS_ISA
