#include "base/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/os/openmp.h"
#include "base/os/system.h"

namespace bitlens {
namespace {

constexpr int kMaxThreads = 1024;

int checked_thread_count(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    fail("expected 1 to {} threads, found {}", kMaxThreads, threads);
  }
  return threads == 0 ? usable_cpus() : threads;
}

/// Spins for a few microseconds, which spans the gap between two jobs of a forward pass.
template <class Condition>
bool spin_until(const Condition& condition) {
  for (int i = 0; i < 200; ++i) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  return false;
}

/// A job for threads that are not the pool's own. Each takes a number as it arrives.
struct LentJob {
  static void take_tasks(void* context) {
    LentJob& job = *static_cast<LentJob*>(context);
    const int thread = job.next_thread++;
    try {
      for (int64_t task = job.next_task++; task < job.tasks; task = job.next_task++)
        job.call(job.work, task, thread);
    } catch (...) {
      if (!job.has_failed.exchange(true)) job.failure = std::current_exception();
    }
  }

  int64_t tasks;
  const void* work;
  void (*call)(const void* work, int64_t task, int thread);
  std::atomic<int> next_thread = 0;
  std::atomic<int64_t> next_task = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
};

}  // namespace

ThreadPool::ThreadPool(int threads) : runs_(checked_thread_count(threads)) { start(); }

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::start() {
  stopping_ = false;
  try {
    for (int thread = 1; thread < size(); ++thread) {
      threads_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", size(), error.what());
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  ++job_number_;
  job_number_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

/// A forked child has none of the threads, and must not finish a job that they were running.
void ThreadPool::forget_threads() {
  abandon(threads_);
  abandon(failure_mutex_);
  abandon(failure_);
  for (Run& run : runs_) run.bounds = 0;
}

void ThreadPool::run_erased(int64_t tasks, const void* work, Call call) {
  if (tasks <= 1 || size() == 1) {
    for (int64_t task = 0; task < tasks; ++task) call(work, task, 0);
    return;
  }
  if (LentJob job{tasks, work, call}; OpenMpLoan::run(size(), LentJob::take_tasks, &job)) {
    if (job.failure) std::rethrow_exception(job.failure);
    return;
  }
  if (threads_.empty()) [[unlikely]]
    start();
  work_ = work;
  call_ = call;
  unfinished_.store(tasks, std::memory_order_relaxed);
  for (int thread = 0; thread < size(); ++thread) {
    const uint64_t begin = tasks * thread / size();
    const uint64_t end = tasks * (thread + 1) / size();
    runs_[thread].bounds.store(end << 32 | begin, std::memory_order_release);
  }
  ++job_number_;
  job_number_.notify_all();

  take_tasks(0);
  while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    std::this_thread::yield();
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_tasks(int thread) {
  const auto has_task = [](uint64_t bounds) { return (bounds & UINT32_MAX) < bounds >> 32; };
  int64_t finished = 0;
  for (int step = 0; step < size(); ++step) {
    std::atomic<uint64_t>& bounds = runs_[(thread + step) % size()].bounds;
    while (has_task(bounds.load(std::memory_order_relaxed))) {
      const uint64_t claimed = bounds.fetch_add(1, std::memory_order_acquire);
      if (!has_task(claimed)) break;
      // The job cannot end while a task is claimed, so work_ and call_ are this task's.
      try {
        call_(work_, static_cast<int64_t>(claimed & UINT32_MAX), thread);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  // Long enough to stay awake while the caller samples a token.
  constexpr auto kAwakeTime = std::chrono::milliseconds(2);
  uint32_t seen = 0;
  while (!stopping_) {
    const auto sleep_at = std::chrono::steady_clock::now() + kAwakeTime;
    while (!spin_until([&] { return job_number_.load() != seen; })) {
      if (std::chrono::steady_clock::now() > sleep_at) job_number_.wait(seen);
      std::this_thread::yield();  // With more threads than cores, let one that has work run.
    }
    seen = job_number_.load();
    take_tasks(thread);
  }
}

}  // namespace bitlens
