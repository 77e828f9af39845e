#pragma once

// FP8 codes, widened by the CPU's conversion from f16. An E4M3 code in the top bits of an f16, with
// a zero before its exponent, is exactly the code's value over kFp8Factor, even if it is subnormal.

#include "backends/cpu/kernels/declarations.h"

namespace bitlens::cpu::BITLENS_ISA {

constexpr float kFp8Factor = 256;

using SignedHalves = int16_t __attribute__((vector_size(kVectorBytes)));
using Doublewords = uint64_t __attribute__((vector_size(kVectorBytes)));

/// Within each run of kRun lanes, the even ones and then the odd ones.
template <int kRun>
constexpr int evens_first(int lane) {
  return lane / kRun * kRun + lane % (kRun / 2) * 2 + lane % kRun / (kRun / 2);
}

/// The four columns of a quad of codes, each over kFp8Factor.
[[gnu::always_inline]] inline void widen_fp8(Words quad, Floats (&columns)[4]) {
  // In two steps, each of which is one instruction: every row's first half, and then its second.
  const SignedHalves sorted = permute<evens_first<8>>(as<SignedHalves>(quad));
  const auto pairs = as<SignedHalves>(permute<evens_first<kLanes / 2>>(as<Doublewords>(sorted)));
  constexpr auto kKept = static_cast<int16_t>(0xbf80);
  const SignedHalves both[] = {pairs << 8 >> 1 & kKept, pairs >> 1 & kKept};
  BITLENS_UNROLL
  for (int i = 0; i < 4; ++i) {
    columns[i] =
        load_f16(reinterpret_cast<const std::byte*>(&both[i % 2]) + i / 2 * kVectorBytes / 2);
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
