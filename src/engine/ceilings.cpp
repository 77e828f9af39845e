#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/cpu/dispatch.h"
#include "base/error.h"
#include "base/os/memory.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "bitlens/profile.h"

namespace bitlens {
namespace {

/// The rates of several runs, the lowest first. In each, every thread does `work(task)` units.
template <class Work>
std::vector<double> sorted_rates(ThreadPool& pool, int runs, const Work& work) {
  std::vector<double> rates(runs);
  for (double& rate : rates) {
    std::atomic<int64_t> units = 0;
    const Stopwatch stopwatch;
    pool.run(pool.size(), [&](int64_t task, int /*thread*/) { units += work(task); });
    rate = static_cast<double>(units) / stopwatch.seconds();
  }
  std::ranges::sort(rates);
  return rates;
}

}  // namespace

Ceilings measure_ceilings(int threads, int64_t memory_bytes) {
  constexpr int64_t kRounds = 2'000'000;
  if (memory_bytes < 1) fail("expected some memory to read, found {} bytes", memory_bytes);
  const cpu::Kernels& kernels = cpu::best_kernels();
  ThreadPool pool(threads);
  const Memory memory = allocate_pages(memory_bytes);
  const int64_t share = memory_bytes / pool.size() / 4096 * 4096;
  pool.run(pool.size(),
           [&](int64_t task, int) { std::memset(memory.get() + task * share, 1, share); });

  // A read is about as long as a token, and the median is what a generation can keep up.
  constexpr int kReads = 11;
  const int64_t passes = std::clamp<int64_t>((int64_t{1} << 30) / memory_bytes, 1, 16);
  const auto read_share = [&](int64_t task) {
    for (int64_t pass = 0; pass < passes; ++pass)
      kernels.stream(memory.get() + task * share, share);
    return passes * share;
  };
  return {sorted_rates(pool, kReads, read_share)[kReads / 2],
          sorted_rates(pool, 7, [&](int64_t) { return kernels.spin_bytes(kRounds); }).back(),
          sorted_rates(pool, 7, [&](int64_t) { return kernels.spin_floats(kRounds); }).back()};
}

}  // namespace bitlens
