#pragma once

#include "backends/cpu/kernels/declarations.h"
#include "base/arithmetic.h"

namespace bitlens::cpu::BITLENS_ISA {

/// Fetches a range into the L2 cache a little at a time, so that memory and arithmetic overlap.
///
/// One core reads memory faster from several pages at once than from one (by a tenth on
/// Skylake-SP), so each aligned window is fetched as four interleaved quarters.
class Prefetcher {
 public:
  /// The range is covered after `steps` calls of step(). It need not be mapped.
  Prefetcher(const Upcoming& upcoming, int64_t steps)
      : next_(reinterpret_cast<uintptr_t>(upcoming.start) & -kStride),
        end_(reinterpret_cast<uintptr_t>(upcoming.start + upcoming.bytes) & -kStride),
        window_(upcoming.window) {
    const auto even =
        static_cast<uint32_t>(end_ - next_ + steps - 1) / static_cast<uint32_t>(steps);
    step_bytes_ = even < kStride / 2 ? kStride / 2 : even;
  }

  /// Steps are even: a burst would fill the CPU's queue of misses, and stall the arithmetic.
  [[gnu::always_inline]] void step() {
    uintptr_t at = (next_ + kStride - 1) & -kStride;
    next_ = next_ + step_bytes_ < end_ ? next_ + step_bytes_ : end_;
    for (; at < next_; at += kStride) {
      const uintptr_t line = (at & -window_) + (at & (window_ - 1)) / kQuarters;
      BITLENS_UNROLL
      for (uintptr_t quarter = 0; quarter < kQuarters; ++quarter) {
        __builtin_prefetch(as<const void*>(line + quarter * (window_ / kQuarters)), 0, 2);
      }
    }
  }

 private:
  static constexpr uintptr_t kQuarters = 4;
  static constexpr uintptr_t kStride = kQuarters * 64;

  uintptr_t next_;
  uintptr_t end_;
  uintptr_t window_;
  uintptr_t step_bytes_;
};

/// What to fetch while `bytes` of a panel from `start` on are in use: as much, a window further on.
inline Upcoming after(const std::byte* start, int64_t bytes) {
  constexpr int64_t kWindow = 16384;
  return {start + bytes + kWindow, bytes, kWindow};
}

}  // namespace bitlens::cpu::BITLENS_ISA
