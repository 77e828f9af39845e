#include "generate/scheduler/job.h"

#include <utility>

#include "base/error.h"
#include "engine/adapters/adapters.h"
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
  check_tiles_within(request_.options.tiles, prompt_tokens());
  adopt_tiles(loaded_part(model), request_.options.tiles, 0, prompt_tokens(), tiles);
  adapter_ = resident_part(request_.adapter, model);
  if (request_.steering) {
    request_.steering->check(model.info().shape);
    request_.steering->check_heads(model.traits());
  }
  if (request_.alternatives.value_or(0) < 0)
    fail("expected 0 or more alternatives, found {}", *request_.alternatives);
}

std::vector<int64_t> Job::boundaries() const {
  std::vector<int64_t> all = request_.options.boundaries;
  all.push_back(prompt_tokens() - 1);
  for (int64_t& length : all) length = std::min(length, all.back());
  return all;
}

void Job::take_rows() {
  try {
    for (const auto& [position, logits] : std::exchange(rows, {})) {
      if (!is_over_ && position == first_output_ && sequence->tokens[position] == tokens[position])
        take_logits(logits);
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Job::finish_rows() {
  if (failure_) std::rethrow_exception(failure_);
  for (; announced_ < updates_.size(); ++announced_) {
    const std::string& text = updates_[announced_].text;
    if (request_.options.on_text && !text.empty()) request_.options.on_text(text);
  }
}

void Job::take_logits(std::span<const float> logits) {
  const int64_t alternatives = request_.alternatives.value_or(0);
  if (++first_output_ < prompt_tokens()) {
    prompt_scores_.push_back(score_token(logits, tokens[first_output_], alternatives));
    return;
  }
  if (writer_.stop_reason()) return write_update(std::nullopt);
  const Token token = writer_.draw(logits, tokens);
  tokens.push_back(token);
  write_update(request_.alternatives ? score_token(logits, token, alternatives)
                                     : ScoredToken{token});
}

void Job::write_update(std::optional<ScoredToken> token) {
  updates_.push_back({.request = index_,
                      .prompt_scores = std::exchange(prompt_scores_, {}),
                      .token = std::move(token),
                      .text = writer_.take_text(),
                      .reused_tokens = reused_tokens.value_or(0),
                      .stop_reason = writer_.stop_reason()});
  is_over_ = writer_.stop_reason().has_value();
}

bool Job::end_if_cancelled() {
  const std::function<bool()>& is_cancelled = request_.options.is_cancelled;
  if (is_over_ || !(mailbox_->is_closed || (is_cancelled && is_cancelled()))) return false;
  writer_.cancel();
  write_update(std::nullopt);
  finish_rows();
  return true;
}

void Job::end_in_failure(const std::exception_ptr& error) {
  failure_ = error;
  is_over_ = true;
  sequence.reset();
}

void Job::report() {
  if (failure_) return mailbox_->post_failure(failure_);
  for (Update& update : std::exchange(updates_, {})) mailbox_->post(std::move(update));
  announced_ = 0;
}

}  // namespace bitlens
