#pragma once

#include "generate/scheduler/prefix_cache.h"

namespace bitlens {

/// Decides which jobs run in each step, within the limits on their number and memory.
class Batcher {
 public:
  Batcher(Driver& driver, Speculator& speculator, const SchedulerOptions& options);

  void add(std::unique_ptr<Job> job) { waiting_.push_back(std::move(job)); }

  bool is_idle() const { return running_.empty() && waiting_.empty() && over_.empty(); }

  /// Runs one forward pass, unless no job is wanted any more. A failure ends the jobs it touches.
  void step();

  /// Tells each job's mailbox what the last step gave it.
  void report();

  void fail_all(const std::exception_ptr& error);

  SchedulerStatistics statistics() const;

 private:
  uint64_t running_bytes() const;
  void drop_cancelled();
  void retire();
  void preempt();
  void admit();
  void start(Job& job, uint64_t room);
  void add_guesses();
  void run();
  void draw_tokens(std::span<Job* const> jobs);
  void settle(Job& job);

  Driver& driver_;
  Speculator& speculator_;
  SchedulerOptions options_;
  PrefixCache prefixes_;
  Jobs waiting_;
  Jobs running_;  ///< The oldest first.
  Jobs over_;     ///< Still to be reported.
  SchedulerStatistics totals_;
};

}  // namespace bitlens
