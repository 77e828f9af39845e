#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "backends/cpu/dispatch.h"
#include "base/error.h"
#include "base/os/memory.h"
#include "base/thread_pool.h"
#include "bitlens/profile.h"

namespace bitlens {
namespace {

/// The best rate of several runs, in each of which every thread does `work(task)` units.
template <class Work>
double best_rate(ThreadPool& pool, const Work& work) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (int run = 0; run < 7; ++run) {
    std::atomic<int64_t> units = 0;
    const Clock::time_point start = Clock::now();
    pool.run(pool.size(), [&](int64_t task, int /*thread*/) { units += work(task); });
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    best = std::max(best, static_cast<double>(units) / elapsed.count());
  }
  return best;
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

  const auto read_share = [&](int64_t task) {
    kernels.stream(memory.get() + task * share, share);
    return share;
  };
  return {best_rate(pool, read_share),
          best_rate(pool, [&](int64_t) { return kernels.spin_bytes(kRounds); }),
          best_rate(pool, [&](int64_t) { return kernels.spin_floats(kRounds); })};
}

}  // namespace bitlens
