#pragma once

#include "engine/driver.h"
#include "generate/reply_writer.h"
#include "generate/scheduler/mailbox.h"

namespace bitlens {

/// One request, from when it is accepted. All that it has drawn is in `tokens`, so it can lose its
/// sequence and later go on with another.
class Job {
 public:
  /// Throws for a request that makes no sense.
  Job(Request request, size_t index, std::shared_ptr<Mailbox> mailbox, const Model& model,
      int64_t context);

  const std::shared_ptr<const Steering>& steering() const { return request_.steering; }
  int64_t prompt_tokens() const { return std::ssize(request_.prompt); }

  /// Where later prompts may part from this one. The last lets the same prompt be answered again.
  std::vector<int64_t> boundaries() const;

  /// The first position whose logits it still needs.
  int64_t first_output() const { return first_output_; }

  /// Uses the logits at first_output(). Returns whether it drew a token.
  bool take_logits(std::span<const float> logits);

  /// Ends it if it is no longer wanted, and returns whether it did.
  bool end_if_cancelled();

  /// Ends it, and all that were submitted with it.
  void end_in_failure(const std::exception_ptr& error);

  bool is_over() const { return is_over_; }

  /// Posts the update that the last call left, if any.
  void report();

  std::vector<Token> tokens;           ///< The prompt, and the reply so far.
  std::unique_ptr<Sequence> sequence;  ///< Null while it waits, and after a failure.
  std::optional<int64_t> reused_tokens;

 private:
  void write_update(std::optional<ScoredToken> token);

  Request request_;
  size_t index_;
  std::shared_ptr<Mailbox> mailbox_;
  ReplyWriter writer_;
  int64_t first_output_;
  std::vector<ScoredToken> prompt_scores_;
  std::optional<Update> update_;
  std::exception_ptr failure_;
  bool is_over_ = false;
};

using Jobs = std::deque<std::unique_ptr<Job>>;

}  // namespace bitlens
