#pragma once

// The wrapper of the instruction set being compiled, and what is built on any wrapper.
//
// Kernels may not leave an out-of-line copy of a function from outside their namespace, such as one
// of the standard library's: the linker could give this instruction set's copy to every caller.
// A test checks their symbols.

#if defined(BITLENS_PLAIN_KERNELS)
#include "backends/cpu/simd/scalar.h"
#elif defined(__AVX512F__)
#include "backends/cpu/simd/avx512.h"
#elif defined(__AVX2__)
#include "backends/cpu/simd/avx2.h"
#else
#include "backends/cpu/simd/neon.h"
#endif

#include <utility>

#include "bitlens/types.h"

/// Unrolls a loop over a tile, so that its arrays become registers.
#define BITLENS_UNROLL _Pragma("GCC unroll 16")

namespace bitlens::cpu::BITLENS_ISA {

#ifdef BITLENS_HAS_BF16_PAIRS
constexpr bool kHasPairs = true;
#else
constexpr bool kHasPairs = false;
/// Adds, in each lane, the products of two pairs of bf16 values. Only some wrappers define it.
Floats dot_pairs(Floats sum, Floats a, Floats b);
#endif

constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

inline Floats broadcast(float value) { return value - Floats{}; }

inline Floats to_floats(Ints integers) { return __builtin_convertvector(integers, Floats); }

inline Floats magnitude(Floats values) { return as<Floats>(as<Words>(values) & 0x7fffffff); }

/// Lane i of the result is lane `Source(i)` of `vector`.
template <int (*Source)(int), class Vector>
Vector permute(Vector vector) {
  return [vector]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(vector, vector, Source(kLane)...);
  }
  (std::make_integer_sequence<int, sizeof(vector) / sizeof(vector[0])>());
}

template <int kDistance>
constexpr int partner_lane(int lane) {
  return lane ^ kDistance;
}

/// The sum, in every lane.
template <int kDistance = kLanes / 2>
Floats sum_of_lanes(Floats values) {
  values += permute<partner_lane<kDistance>>(values);
  if constexpr (kDistance > 1) return sum_of_lanes<kDistance / 2>(values);
  return values;
}

/// The maximum, in every lane.
template <int kDistance = kLanes / 2>
Floats largest_of_lanes(Floats values) {
  values = maximum(values, permute<partner_lane<kDistance>>(values));
  if constexpr (kDistance > 1) return largest_of_lanes<kDistance / 2>(values);
  return values;
}

/// The first `count` lanes of `values`, and `filler` in the rest.
inline Floats keep_lanes(Floats values, int64_t count, float filler = 0) {
  if (count >= kLanes) return values;
  Ints lanes{};
  BITLENS_UNROLL
  for (int i = 0; i < kLanes; ++i) lanes[i] = i;
  return lanes < static_cast<int32_t>(count) ? values : broadcast(filler);
}

/// Adding this to a float below 2²² rounds it to an integer, which is then the sum's low bits.
constexpr float kRoundingShift = 0x1.8p23F;

/// The nearest bf16, ties to even, in the high half of each lane. NaNs stay NaNs.
inline Words round_to_bf16(Floats values) {
  const auto bits = as<Words>(values);
  const Words rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (as<Ints>(magnitude(values)) > 0x7f800000 ? bits | 0x400000 : rounded) & 0xffff0000;
}

/// The 8-bit float in each lane. No step passes through a subnormal number, which would be slow.
inline Floats from_e4m3(Words bytes) {
  const auto size = as<Ints>(bytes & 127);
  const auto normal = as<Floats>((size << 20) + (120 << 23));
  const Floats finite = size < 8 ? to_floats(size) * 0x1p-9F : normal;
  const Floats value = size == 127 ? broadcast(__builtin_nanf("")) : finite;
  return as<Floats>(as<Words>(value) | (bytes & 128) << 24);
}

inline Floats load_as(DType dtype, const std::byte* from) {
  if (dtype == DType::f32) return load<Floats>(from);
  return dtype == DType::f16 ? load_f16(from) : as<Floats>(load_halves(from) << 16);
}

inline void store_as(DType dtype, Floats values, std::byte* to) {
  if (dtype == DType::f32) {
    store(values, to);
  } else if (dtype == DType::f16) {
    store_f16(values, to);
  } else {
    store_halves(round_to_bf16(values) >> 16, to);
  }
}

/// What storing as `dtype` and loading again would give.
inline Floats round_to(DType dtype, Floats values) {
  if (dtype == DType::f32) return values;
  if (dtype == DType::bf16) return as<Floats>(round_to_bf16(values));
  std::byte halves[kVectorBytes / 2];
  store_f16(values, halves);
  return load_f16(halves);
}

/// Calls `work` with `count`, from 1 to kMost, as a std::integral_constant.
template <int kMost, class Work>
void with_constant(int64_t count, const Work& work) {
  if (count == kMost) return work(std::integral_constant<int, kMost>());
  if constexpr (kMost > 1) with_constant<kMost - 1>(count, work);
}

}  // namespace bitlens::cpu::BITLENS_ISA
