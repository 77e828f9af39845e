#pragma once

#include "engine/speculation/speculator.h"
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
  const std::shared_ptr<const ResidentAdapter>& adapter() const { return adapter_; }
  int64_t prompt_tokens() const { return std::ssize(request_.prompt); }

  /// Where later prompts may part from this one. The last lets the same prompt be answered again.
  std::vector<int64_t> boundaries() const;

  /// The first position whose logits it still needs.
  int64_t first_output() const { return first_output_; }

  /// Uses those of `rows` that follow its real tokens. Jobs may do this at the same time.
  void take_rows();

  /// Calls `on_text` with what take_rows() has written, or throws what that met.
  void finish_rows();

  /// Ends it if it is no longer wanted, and returns whether it did.
  bool end_if_cancelled();

  /// Ends it, and all that were submitted with it.
  void end_in_failure(const std::exception_ptr& error);

  bool is_over() const { return is_over_; }

  /// Posts the updates that the last step left.
  void report();

  std::vector<Token> tokens;           ///< The prompt, and the reply so far.
  SeenTiles tiles;                     ///< Of the prompt.
  std::unique_ptr<Sequence> sequence;  ///< Null while it waits, and after a failure.
  std::optional<int64_t> reused_tokens;
  Guesses guesses;
  bool may_guess = true;  ///< Until a step with guesses gives logits that are not finite.
  /// Logits that are still to be used, by position.
  std::vector<std::pair<int64_t, std::span<const float>>> rows;

 private:
  void take_logits(std::span<const float> logits);
  void write_update(std::optional<ScoredToken> token);

  Request request_;
  std::shared_ptr<const ResidentAdapter> adapter_;
  size_t index_;
  std::shared_ptr<Mailbox> mailbox_;
  ReplyWriter writer_;
  int64_t first_output_;
  std::vector<ScoredToken> prompt_scores_;
  std::vector<Update> updates_;
  size_t announced_ = 0;  ///< The updates that `on_text` has had.
  std::exception_ptr failure_;
  bool is_over_ = false;
};

using Jobs = std::deque<std::unique_ptr<Job>>;

}  // namespace bitlens
