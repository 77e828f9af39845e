// Loops that do nothing but multiply or read, to measure what the machine can do.

#include "backends/cpu/kernels/declarations.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

constexpr int kChains = 10;

/// Makes the compiler forget what it knows of a vector, and keep what computed it.
template <class Vector>
void obscure(Vector& vector) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(vector));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(vector));
#else
  asm volatile("" : "+m"(vector));
#endif
}

}  // namespace

int64_t spin_bytes(int64_t rounds) {
  Ints sums[kChains] = {};
  Words codes{};
  for (int64_t round = 0; round < rounds; ++round) {
    BITLENS_UNROLL
    for (Ints& sum : sums) {
      obscure(codes);
      sum = dot_bytes<4, kBlockQuads>(sum, codes, codes);
      obscure(sum);
    }
  }
  return rounds * kChains * kVectorBytes;
}

int64_t spin_floats(int64_t rounds) {
  Floats sums[kChains] = {};
  Floats values{};
  for (int64_t round = 0; round < rounds; ++round) {
    BITLENS_UNROLL
    for (Floats& sum : sums) {
      obscure(values);
      sum = multiply_add(values, values, sum);
      obscure(sum);
    }
  }
  return rounds * kChains * kLanes;
}

uint32_t stream(const std::byte* memory, int64_t bytes) {
  constexpr int64_t kStreams = 4;
  constexpr int64_t kLine = 64;
  const int64_t length = bytes / kStreams;
  Words sum{};
  for (int64_t at = 0; at + kLine <= length; at += kLine) {
    BITLENS_UNROLL
    for (int64_t s = 0; s < kStreams; ++s) {
      __builtin_prefetch(memory + s * length + at + 2048, 0, 2);
      sum += load<Words>(memory + s * length + at);
    }
  }
  return sum[0];
}

}  // namespace bitlens::cpu::BITLENS_ISA
