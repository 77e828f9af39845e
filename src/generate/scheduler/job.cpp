#include "generate/scheduler/job.h"

#include <utility>

#include "base/error.h"
#include "engine/tokens.h"
#include "generate/scores.h"

namespace bitlens {

Job::Job(Request request, size_t index, std::shared_ptr<Mailbox> mailbox, const Model& model,
         int64_t context)
    : tokens(request.prompt),
      request_(std::move(request)),
      index_(index),
      mailbox_(std::move(mailbox)),
      writer_(model.tokenizer(), request_.options, context - prompt_tokens()),
      first_output_(request_.scores_prompt ? 0 : prompt_tokens() - 1) {
  check_prompt(tokens, context);
  check_tokens(tokens, model.info().shape.vocabulary);
  if (request_.steering) request_.steering->check(model.info().shape);
  if (request_.alternatives.value_or(0) < 0)
    fail("expected 0 or more alternatives, found {}", *request_.alternatives);
}

std::vector<int64_t> Job::boundaries() const {
  std::vector<int64_t> all = request_.options.boundaries;
  all.push_back(prompt_tokens() - 1);
  for (int64_t& length : all) length = std::min(length, all.back());
  return all;
}

bool Job::take_logits(std::span<const float> logits) {
  const int64_t alternatives = request_.alternatives.value_or(0);
  if (++first_output_ < prompt_tokens()) {
    prompt_scores_.push_back(score_token(logits, tokens[first_output_], alternatives));
    return false;
  }
  if (writer_.stop_reason()) {
    write_update(std::nullopt);
    return false;
  }
  const Token token = writer_.draw(logits, tokens);
  tokens.push_back(token);
  write_update(request_.alternatives ? score_token(logits, token, alternatives)
                                     : ScoredToken{token});
  return true;
}

void Job::write_update(std::optional<ScoredToken> token) {
  update_ = Update{.request = index_,
                   .prompt_scores = std::exchange(prompt_scores_, {}),
                   .token = std::move(token),
                   .text = writer_.take_text(),
                   .reused_tokens = reused_tokens.value_or(0),
                   .stop_reason = writer_.stop_reason()};
  is_over_ = writer_.stop_reason().has_value();
  if (request_.options.on_text && !update_->text.empty()) request_.options.on_text(update_->text);
}

bool Job::end_if_cancelled() {
  const std::function<bool()>& is_cancelled = request_.options.is_cancelled;
  if (is_over_ || !(mailbox_->is_closed || (is_cancelled && is_cancelled()))) return false;
  writer_.cancel();
  write_update(std::nullopt);
  return true;
}

void Job::end_in_failure(const std::exception_ptr& error) {
  failure_ = error;
  is_over_ = true;
  sequence.reset();
}

void Job::report() {
  if (failure_) {
    mailbox_->post_failure(failure_);
  } else if (update_) {
    mailbox_->post(*std::exchange(update_, std::nullopt));
  }
}

}  // namespace bitlens
