#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/os/fork.h"

namespace bitlens {

/// Runs numbered tasks on a fixed set of threads, of which the caller's is one.
///
/// Each thread starts on its own run of consecutive tasks, so it streams through memory and shares
/// no counter; when that is used up it takes tasks from the others' runs. A job ends when its tasks
/// are done, not when every thread has reported, so a slow or descheduled thread holds nothing up.
/// A forked child starts threads of its own with its first job.
class ThreadPool {
 public:
  /// 0 threads means usable_cpus().
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(runs_.size()); }

  /// Calls `work(task, thread)` for each task below `tasks`, and rethrows the first exception.
  /// One job runs at a time.
  template <class Work>
  void run(int64_t tasks, const Work& work) {
    run_erased(tasks, &work, [](const void* erased, int64_t task, int thread) {
      (*static_cast<const Work*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* work, int64_t task, int thread);
  static constexpr int kSeparation = 128;  // Cache lines are prefetched in pairs.

  /// A thread's tasks: the end in the high half and the next in the low, to be claimed in one step.
  struct alignas(kSeparation) Run {
    std::atomic<uint64_t> bounds{0};
  };

  void run_erased(int64_t tasks, const void* work, Call call);
  void take_tasks(int thread);
  void serve(int thread);
  void start();
  void stop();
  void forget_threads();

  std::vector<Run> runs_;
  std::vector<std::thread> threads_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  const void* work_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> stopping_{false};
  alignas(kSeparation) std::atomic<uint32_t> job_number_{0};
  alignas(kSeparation) std::atomic<int64_t> unfinished_{0};
  alignas(kSeparation) AfterFork after_fork_{[this] { forget_threads(); }};
};

}  // namespace bitlens
