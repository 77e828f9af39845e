#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bitlens/adapter.h"
#include "bitlens/error.h"
#include "bitlens/generate.h"
#include "bitlens/steering.h"

namespace bitlens {

struct SchedulerOptions {
  int64_t parallel = 8;  ///< Requests that run together.
  int64_t queue = 128;   ///< Further requests that may wait.
  /// For the KV caches of running requests and of the prefix cache together. 0: half of what the
  /// device has beyond the weights.
  uint64_t cache_bytes = 0;
  /// Finished sequences that are kept for their prefixes.
  int64_t cached_sequences = 64;
  /// Where guesses come from. The busier the scheduler, the fewer it makes.
  DraftOptions draft;
};

struct Request {
  std::vector<Token> prompt;
  /// Its `on_text` and `is_cancelled` are called on the scheduler's thread.
  GenerateOptions options;
  std::shared_ptr<const Steering> steering;
  /// If it is set, tokens are scored, each beside this many of the likeliest.
  std::optional<int64_t> alternatives;
  bool scores_prompt = false;      ///< All but its first token.
  std::optional<Adapter> adapter;  ///< Unset: that of LoadOptions::lora.
};

/// A token, and its natural log-probability by the model alone, before any penalty or temperature.
struct ScoredToken {
  Token token = 0;
  double logprob = 0;
  std::vector<ScoredToken> alternatives;  ///< The likeliest first.
};

/// News of one request.
struct Update {
  size_t request = 0;                      ///< Its place among those submitted together.
  std::vector<ScoredToken> prompt_scores;  ///< In the first update.
  std::optional<ScoredToken> token;        ///< The one just drawn, which may be a stop token.
  std::string text;
  int64_t reused_tokens = 0;              ///< Of the prompt, those that were found in a cache.
  std::optional<StopReason> stop_reason;  ///< In the last update.
};

struct SchedulerStatistics {
  int64_t running = 0;
  int64_t waiting = 0;
  uint64_t cache_bytes = 0;
  // Totals since the start.
  int64_t steps = 0;
  int64_t step_tokens = 0;
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t cancellations = 0;
  int64_t preemptions = 0;
  DraftCounts draft_counts;
};

/// What submit() throws when there is no room to wait.
class QueueFull : public Error {
 public:
  using Error::Error;
};

struct Mailbox;

/// The updates of requests that were submitted together. Destroying it cancels those that are left.
class Replies {
 public:
  explicit Replies(std::shared_ptr<Mailbox> mailbox);
  Replies(Replies&&) noexcept = default;
  Replies& operator=(Replies&&) = delete;
  ~Replies();

  /// The next update, or nothing after `patience`. Throws if a request has failed.
  std::optional<Update> next(std::chrono::milliseconds patience);

  /// Whether next() has given the last update of every request.
  bool is_done() const;

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

/// Answers many requests at once, on a thread of its own: each step takes a token from every reply
/// and a chunk from the prompts, and a prompt starts from the longest prefix that a cache holds. On
/// the CPU, none of this changes a reply. Any thread may use it.
class Scheduler {
 public:
  explicit Scheduler(Model model, const SchedulerOptions& options = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Fails the requests that are left.
  ~Scheduler();

  /// Takes all of `requests`, or throws: QueueFull, or Error for one that makes no sense.
  Replies submit(std::vector<Request> requests);

  /// The options with every default filled in.
  const SchedulerOptions& options() const;

  /// The model's context, or less if one sequence of that length would exceed `cache_bytes`.
  int64_t context() const;

  SchedulerStatistics statistics() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitlens
