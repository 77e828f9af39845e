#include "generate/reply_writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace bitlens {
namespace {

LogitBias with_suppressed_tokens(LogitBias bias, const Tokenizer& tokenizer) {
  for (const Token token : tokenizer.suppressed_tokens()) bias[token] = -INFINITY;
  return bias;
}

}  // namespace

ReplyWriter::ReplyWriter(const Tokenizer& tokenizer, const GenerateOptions& options, int64_t room)
    : tokenizer_(tokenizer),
      sampler_(options.sampling, with_suppressed_tokens(options.logit_bias, tokenizer)),
      stream_(tokenizer, options.starts_text),
      filter_(options.stop_texts),
      stop_tokens_(options.stop_tokens.value_or(tokenizer.stop_tokens())),
      max_tokens_(options.max_tokens),
      room_(room) {
  if (max_tokens_.value_or(0) < 0) fail("max_tokens must be 0 or more, found {}", *max_tokens_);
  if (max_tokens_ == 0) stop(StopReason::length);
  if (options.grammar) automaton_.emplace(options.grammar->rules());
}

std::span<const float> ReplyWriter::within_grammar(std::span<const float> logits) {
  if (!automaton_) return logits;
  const std::vector<bool>& allowed = automaton_->allowed(tokenizer_.text_pieces());
  masked_.resize(logits.size());
  for (size_t token = 0; token < logits.size(); ++token)
    masked_[token] = allowed[token] ? logits[token] : -INFINITY;
  for (const size_t token : stop_tokens_) {
    if (token < logits.size()) masked_[token] = automaton_->is_whole() ? logits[token] : -INFINITY;
  }
  return masked_;
}

Token ReplyWriter::draw(std::span<const float> logits, std::span<const Token> history) {
  // An embedding is often padded with rows that stand for no text.
  logits = logits.first(std::min<size_t>(logits.size(), tokenizer_.size()));
  const Token token = sampler_.sample(within_grammar(logits), history);
  if (std::ranges::count(stop_tokens_, token) > 0) {
    stop(StopReason::stop_token);
  } else {
    add(token);
  }
  return token;
}

void ReplyWriter::add(Token token) {
  ++drawn_;
  text_ += filter_.push(stream_.push(token));
  if (automaton_) automaton_->advance(tokenizer_.text_pieces()[token]);
  if (filter_.has_stopped() || (automaton_ && !automaton_->can_go_on())) {
    stop(StopReason::stop_text);
  } else if (drawn_ == max_tokens_) {
    stop(StopReason::length);
  } else if (drawn_ > room_) {
    stop(StopReason::context_full);
  }
}

void ReplyWriter::stop(StopReason reason) {
  stop_reason_ = reason;
  text_ += filter_.push(stream_.finish());
  if (!filter_.has_stopped()) text_ += filter_.take_rest();
}

std::string ReplyWriter::take_text() { return std::exchange(text_, {}); }

void check_prompt(std::span<const Token> prompt, int64_t context) {
  if (prompt.empty()) fail("the prompt is empty");
  if (std::ssize(prompt) > context)
    fail("the prompt has {} tokens, but the context holds {}", prompt.size(), context);
}

void check_tiles_within(std::span<const ImageTile> tiles, int64_t length) {
  for (const ImageTile& tile : tiles) {
    if (tile.first < 0 || tile.first >= length || tile.end() > length)
      fail("a picture at token {} does not fit a prompt of {}", tile.first, length);
  }
}

}  // namespace bitlens
