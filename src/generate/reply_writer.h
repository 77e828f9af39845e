#pragma once

#include "base/text/stop_filter.h"
#include "bitlens/generate.h"
#include "grammar/automaton.h"

namespace bitlens {

/// Turns logits into a reply, a token at a time, and says when it is over.
class ReplyWriter {
 public:
  /// Throws for an option that is out of range. `room` is how many more tokens can be fed.
  ReplyWriter(const Tokenizer& tokenizer, const GenerateOptions& options, int64_t room);

  /// Draws the token that follows `history`, which may be a stop token. Throws InvalidReply.
  Token draw(std::span<const float> logits, std::span<const Token> history);

  void cancel() { stop(StopReason::cancelled); }

  /// Nothing while the reply goes on.
  std::optional<StopReason> stop_reason() const { return stop_reason_; }

  /// The text since the last call, which is valid UTF-8.
  std::string take_text();

 private:
  std::span<const float> within_grammar(std::span<const float> logits);
  void add(Token token);
  void stop(StopReason reason);
  void finish(StopReason reason);

  Tokenizer tokenizer_;
  Sampler sampler_;
  TextStream stream_;
  StopFilter filter_;
  std::vector<Token> stop_tokens_;
  std::vector<Token> shown_tokens_;
  std::function<bool(std::string_view)> stops_after_;
  std::optional<int64_t> max_tokens_;
  int64_t room_;
  std::optional<grammar::Automaton> automaton_;
  std::function<void(std::string_view)> check_;
  std::string unchecked_;  ///< All that the automaton has read, if there is a check.
  std::vector<float> masked_;
  int64_t drawn_ = 0;
  std::string text_;
  std::optional<StopReason> stop_reason_;
};

/// Throws for a prompt that is empty or longer than the context.
void check_prompt(std::span<const Token> prompt, int64_t context);

/// Throws for a tile that is not among a prompt's `length` tokens.
void check_tiles_within(std::span<const ImageTile> tiles, int64_t length);

}  // namespace bitlens
