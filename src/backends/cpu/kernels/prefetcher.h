#pragma once

#include "backends/cpu/kernels/declarations.h"
#include "base/arithmetic.h"

namespace bitlens::cpu::BITLENS_ISA {

/// Fetches a range into the L2 cache a little at a time, so that memory and arithmetic overlap.
class Prefetcher {
 public:
  /// The range is covered after `steps` calls of step(). It need not be mapped.
  Prefetcher(const std::byte* start, int64_t bytes, int64_t steps)
      : next_(start), end_(start + bytes) {
    const auto lines = static_cast<uint32_t>(divide_up(bytes, kLine));
    step_bytes_ = (lines + static_cast<uint32_t>(steps) - 1) / static_cast<uint32_t>(steps) * kLine;
  }

  [[gnu::always_inline]] void step() {
    const std::byte* stop = next_ + lesser(step_bytes_, end_ - next_);
    for (; next_ < stop; next_ += kLine) __builtin_prefetch(next_, 0, 2);
  }

 private:
  static constexpr int64_t kLine = 64;

  const std::byte* next_;
  const std::byte* end_;
  int64_t step_bytes_;
};

}  // namespace bitlens::cpu::BITLENS_ISA
