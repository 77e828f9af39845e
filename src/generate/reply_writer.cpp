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
      shown_tokens_(options.shown_tokens),
      stops_after_(options.stops_after),
      max_tokens_(options.max_tokens),
      room_(room) {
  if (max_tokens_.value_or(0) < 0) fail("max_tokens must be 0 or more, found {}", *max_tokens_);
  if (max_tokens_ == 0) stop(StopReason::length);
  if (!options.grammar) return;
  automaton_.emplace(options.grammar->rules());
  check_ = options.grammar->rules()->check;
}

std::span<const float> ReplyWriter::within_grammar(std::span<const float> logits) {
  if (!automaton_) return logits;
  const std::vector<bool>& allowed = automaton_->allowed(tokenizer_.text_pieces());
  masked_.resize(logits.size());
  for (size_t token = 0; token < logits.size(); ++token)
    masked_[token] = allowed[token] ? logits[token] : -INFINITY;
  for (const size_t token : shown_tokens_) {
    if (token < logits.size() && automaton_->allows(tokenizer_.piece(static_cast<Token>(token))))
      masked_[token] = logits[token];
  }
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
    finish(StopReason::stop_token);
  } else {
    add(token);
  }
  return token;
}

void ReplyWriter::add(Token token) {
  ++drawn_;
  const bool is_shown = std::ranges::count(shown_tokens_, token) > 0;
  const std::string text =
      filter_.push(is_shown ? stream_.finish() + tokenizer_.piece(token) : stream_.push(token));
  text_ += text;
  if (automaton_) {
    const std::string piece = is_shown ? tokenizer_.piece(token) : tokenizer_.text_pieces()[token];
    automaton_->advance(piece);
    if (check_) unchecked_ += piece;
  }
  if (filter_.has_stopped() || (stops_after_ && stops_after_(text))) {
    stop(StopReason::stop_text);
  } else if (automaton_ && !automaton_->can_go_on()) {
    finish(StopReason::stop_text);
  } else if (drawn_ == max_tokens_) {
    stop(StopReason::length);
  } else if (drawn_ > room_) {
    stop(StopReason::context_full);
  }
}

/// Ends a reply that nothing has cut short.
void ReplyWriter::finish(StopReason reason) {
  if (check_) check_(unchecked_);
  stop(reason);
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
