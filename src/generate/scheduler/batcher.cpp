#include "generate/scheduler/batcher.h"

#include <algorithm>

#include "base/stopwatch.h"

namespace bitlens {
namespace {

/// The prompt tokens of a step in which replies are being written, which would otherwise stall.
constexpr int64_t kChunkBesideReplies = 128;

int64_t tokens_left(const Job& job) { return std::ssize(job.tokens) - job.sequence->done; }

bool is_replying(const std::unique_ptr<Job>& job) { return tokens_left(*job) == 1; }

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

Batcher::Batcher(Driver& driver, Speculator& speculator, const SchedulerOptions& options)
    : driver_(driver),
      speculator_(speculator),
      options_(options),
      prefixes_(driver, options.cached_sequences) {}

void Batcher::step() {
  drop_cancelled();
  retire();
  preempt();
  admit();
  add_guesses();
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
    while (running_bytes() > options_.cache_bytes && job->sequence->shed_snapshot()) {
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
    const uint64_t needed = driver_.bytes_for(std::ssize(job->tokens));
    if (running_bytes() + needed > options_.cache_bytes) {
      for (const std::unique_ptr<Job>& other : running_) other->sequence->cache.forget_undo();
    }
    const uint64_t taken = running_bytes();
    if (taken + needed > options_.cache_bytes) break;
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

/// A step with a prompt in it has no time to spare.
void Batcher::add_guesses() {
  if (running_.empty() || !std::ranges::all_of(running_, is_replying)) return;
  Speculator::Plan plan = speculator_.begin_plan(std::ssize(running_));
  for (const std::unique_ptr<Job>& job : running_) {
    if (!job->may_guess) continue;
    Sequence& sequence = *job->sequence;
    job->guesses = speculator_.guess(sequence, plan);
    if (running_bytes() <= options_.cache_bytes) continue;
    job->guesses = {};
    sequence.tokens.resize(job->tokens.size());
    sequence.cache.forget_undo();
  }
}

void Batcher::run() {
  const bool has_only_replies = std::ranges::all_of(running_, is_replying);
  int64_t chunk = driver_.info().batch_size;
  if (std::ranges::any_of(running_, is_replying)) chunk = std::min(chunk, kChunkBesideReplies);

  std::vector<Job*> jobs;
  std::vector<Driver::Share> shares;
  std::vector<int64_t> guess_counts;
  for (const std::unique_ptr<Job>& job : running_) {
    const int64_t guessed = std::ssize(job->sequence->tokens) - std::ssize(job->tokens);
    const int64_t tokens = is_replying(job) ? 1 + guessed : std::min(chunk, tokens_left(*job));
    if (tokens == 0) continue;
    if (!is_replying(job)) chunk -= tokens;
    speculator_.count_drafted(guessed);
    guess_counts.push_back(guessed);
    jobs.push_back(job.get());
    shares.push_back({job->sequence.get(), job->first_output(), tokens});
  }
  const auto keep_row = [&](size_t share, int64_t position, std::span<const float> logits) {
    jobs[share]->rows.emplace_back(position, logits);
  };
  const auto abandon_job = [&](size_t share, const std::exception_ptr& error) {
    Job& job = *jobs[share];
    if (job.is_over()) return;
    if (guess_counts[share] > 0) {  // A guess may be the cause, so the token is tried alone.
      job.may_guess = false;
    } else {
      job.end_in_failure(error);
    }
  };
  try {
    const Stopwatch stopwatch;
    const int64_t tokens =
        driver_.advance(shares, {keep_row, abandon_job, [&] { draw_tokens(jobs); }});
    if (has_only_replies) speculator_.time_step(tokens, stopwatch.seconds());
    totals_.step_tokens += tokens;
    ++totals_.steps;
    for (Job* job : jobs) {
      if (job->sequence) settle(*job);
    }
  } catch (...) {
    for (Job* job : jobs) job->end_in_failure(std::current_exception());
  }
}

void Batcher::draw_tokens(std::span<Job* const> jobs) {
  std::vector<size_t> lengths;
  lengths.reserve(jobs.size());
  for (const Job* job : jobs) lengths.push_back(job->tokens.size());
  driver_.run_on_threads(std::ssize(jobs), [&](int64_t index) { jobs[index]->take_rows(); });
  for (size_t index = 0; index < jobs.size(); ++index) {
    Job& job = *jobs[index];
    for (const Token token : std::span(job.tokens).subspan(lengths[index])) {
      speculator_.judge(job.guesses, token);
      ++totals_.generated_tokens;
    }
    on_behalf_of(job, [&] { job.finish_rows(); });
  }
}

/// Takes back what the step ran beyond the job's real tokens.
void Batcher::settle(Job& job) {
  Sequence& sequence = *job.sequence;
  const int64_t real = std::min(sequence.done, job.first_output());
  job.guesses = {};
  if (real < sequence.done) driver_.rewind(sequence, real);
  sequence.tokens.erase(std::ranges::mismatch(sequence.tokens, job.tokens).in1,
                        sequence.tokens.end());
  if (!job.is_over()) speculator_.follow(sequence);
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
  now.draft_counts = speculator_.counts();
  now.running = std::ssize(running_);
  now.waiting = std::ssize(waiting_);
  now.cache_bytes = running_bytes() + prefixes_.bytes();
  return now;
}

}  // namespace bitlens
