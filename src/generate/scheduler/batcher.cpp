#include "generate/scheduler/batcher.h"

#include <algorithm>

namespace bitlens {
namespace {

/// The prompt tokens of a step in which replies are being written, which would otherwise stall.
constexpr int64_t kChunkBesideReplies = 128;

int64_t tokens_left(const Job& job) { return std::ssize(job.tokens) - job.sequence->done; }

/// Runs `work`, and ends `job` if that throws.
template <class Work>
void on_behalf_of(Job& job, const Work& work) {
  try {
    work();
  } catch (...) {
    job.end_in_failure(std::current_exception());
  }
}

}  // namespace

Batcher::Batcher(Driver& driver, const SchedulerOptions& options)
    : driver_(driver), options_(options), prefixes_(driver, options.cached_sequences) {}

void Batcher::step() {
  drop_cancelled();
  retire();
  preempt();
  admit();
  prefixes_.shrink_to(options_.cache_bytes - std::min(options_.cache_bytes, running_bytes()));
  if (!running_.empty()) run();
  retire();
}

uint64_t Batcher::running_bytes() const {
  uint64_t bytes = 0;
  for (const std::unique_ptr<Job>& job : running_) bytes += job->sequence->bytes();
  return bytes;
}

void Batcher::drop_cancelled() {
  for (const Jobs* jobs : {&running_, &waiting_}) {
    for (const std::unique_ptr<Job>& job : *jobs)
      on_behalf_of(*job, [&] { totals_.cancellations += job->end_if_cancelled() ? 1 : 0; });
  }
}

void Batcher::retire() {
  for (Jobs* jobs : {&running_, &waiting_}) {
    for (std::unique_ptr<Job>& job : *jobs) {
      if (!job->is_over()) continue;
      if (job->sequence) prefixes_.keep(std::move(job->sequence));
      over_.push_back(std::move(job));
    }
    std::erase(*jobs, nullptr);
  }
}

/// Replies grow. When they outgrow the memory, snapshots go, and then the youngest wait again; the
/// oldest always fits.
void Batcher::preempt() {
  for (const std::unique_ptr<Job>& job : running_) {
    std::vector<Token>& held = job->sequence->tokens;
    held.insert(held.end(), job->tokens.begin() + std::ssize(held), job->tokens.end());
  }
  for (const std::unique_ptr<Job>& job : running_) {
    while (running_bytes() > options_.cache_bytes && job->sequence->cache.shed_snapshot()) {
    }
  }
  while (running_.size() > 1 && running_bytes() > options_.cache_bytes) {
    prefixes_.keep(std::move(running_.back()->sequence));
    waiting_.push_front(std::move(running_.back()));
    running_.pop_back();
    ++totals_.preemptions;
  }
}

void Batcher::admit() {
  for (std::unique_ptr<Job>& job : waiting_) {
    if (std::ssize(running_) == options_.parallel) break;
    const uint64_t taken = running_bytes();
    if (taken + driver_.bytes_for(std::ssize(job->tokens)) > options_.cache_bytes) break;
    if (prefixes_.should_wait(*job, running_)) continue;
    on_behalf_of(*job, [&] { start(*job, options_.cache_bytes - taken); });
    if (!job->is_over()) running_.push_back(std::move(job));
  }
  std::erase(waiting_, nullptr);
}

void Batcher::start(Job& job, uint64_t room) {
  job.sequence = prefixes_.sequence_for(job, running_, room);
  if (job.reused_tokens) return;  // It has run before.
  job.reused_tokens = job.sequence->done;
  totals_.prompt_tokens += job.prompt_tokens();
  totals_.reused_tokens += job.sequence->done;
}

void Batcher::run() {
  const auto is_replying = [](const std::unique_ptr<Job>& job) { return tokens_left(*job) == 1; };
  int64_t chunk = driver_.info().batch_size;
  if (std::ranges::any_of(running_, is_replying)) chunk = std::min(chunk, kChunkBesideReplies);

  std::vector<Job*> jobs;
  std::vector<Driver::Share> shares;
  for (const std::unique_ptr<Job>& job : running_) {
    const int64_t tokens = is_replying(job) ? 1 : std::min(chunk, tokens_left(*job));
    if (tokens == 0) continue;
    if (!is_replying(job)) chunk -= tokens;
    jobs.push_back(job.get());
    shares.push_back({job->sequence.get(), job->first_output(), tokens});
  }
  const auto deliver = [&](size_t share, int64_t /*position*/, std::span<const float> logits) {
    Job& job = *jobs[share];
    if (!job.is_over())
      on_behalf_of(job, [&] { totals_.generated_tokens += job.take_logits(logits) ? 1 : 0; });
  };
  const auto abandon_job = [&](size_t share, const std::exception_ptr& error) {
    if (!jobs[share]->is_over()) jobs[share]->end_in_failure(error);
  };
  try {
    totals_.step_tokens += driver_.advance(shares, {deliver, abandon_job});
    ++totals_.steps;
  } catch (...) {
    for (Job* job : jobs) job->end_in_failure(std::current_exception());
  }
}

void Batcher::report() {
  for (const Jobs* jobs : {&over_, &running_}) {
    for (const std::unique_ptr<Job>& job : *jobs) job->report();
  }
  over_.clear();
}

void Batcher::fail_all(const std::exception_ptr& error) {
  for (const Jobs* jobs : {&running_, &waiting_}) {
    for (const std::unique_ptr<Job>& job : *jobs) job->end_in_failure(error);
  }
  retire();
  report();
}

SchedulerStatistics Batcher::statistics() const {
  SchedulerStatistics now = totals_;
  now.running = std::ssize(running_);
  now.waiting = std::ssize(waiting_);
  now.cache_bytes = running_bytes() + prefixes_.bytes();
  return now;
}

}  // namespace bitlens
