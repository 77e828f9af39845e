#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/grammar.h"
#include "bitlens/sampling.h"
#include "bitlens/session.h"
#include "bitlens/tokenizer.h"
#include "bitlens/types.h"

namespace bitlens {

enum class StopReason : uint8_t {
  stop_token,    ///< The model ended its reply.
  length,        ///< The reply reached `max_tokens`.
  context_full,  ///< There is no room to go on.
  cancelled,     ///< `is_cancelled` returned true.
  stop_text,     ///< `stop_texts` or `stops_after` ended it, or its grammar allows no more.
};

struct GenerateOptions {
  SamplingOptions sampling;
  /// Unset: until a stop token or the end of the context.
  std::optional<int64_t> max_tokens;
  /// Unset: the tokenizer's.
  std::optional<std::vector<Token>> stop_tokens;
  /// The reply is a text of its own, as in a chat, so a space that the tokenizer puts before a
  /// text is dropped.
  bool starts_text = false;
  /// Receives the reply as it grows, in chunks that are each valid UTF-8.
  std::function<void(std::string_view text)> on_text;
  /// Asked before each step of the prompt and before each token.
  std::function<bool()> is_cancelled;
  /// The reply ends before the first of these to appear in it.
  std::vector<std::string> stop_texts;
  /// No token is drawn that would keep the reply from becoming one of its texts.
  std::optional<Grammar> grammar;
  LogitBias logit_bias;
  /// Lengths of the prompt that a later one may share, the likeliest first. A model that cannot
  /// rewind keeps snapshots there.
  std::vector<int64_t> boundaries;
  std::vector<ImageTile> tiles;  ///< The pictures of the prompt, from Vision::place().
  /// Control tokens whose spellings belong to the reply's text, such as "<tool_call>".
  std::vector<Token> shown_tokens;
  /// Is given the text that each token adds, and ends the reply by returning true. Each reply calls
  /// its own copy, on any thread.
  std::function<bool(std::string_view text)> stops_after;
};

struct Generation {
  std::vector<Token> tokens;  ///< Without the stop token.
  std::string text;
  StopReason stop_reason = StopReason::stop_token;
  int64_t reused_tokens = 0;      ///< Of the prompt, those that the session held already.
  double prompt_seconds = 0;      ///< Spent on the rest of the prompt.
  int64_t generation_steps = 0;   ///< Tokens fed after the prompt.
  double generation_seconds = 0;  ///< Spent on those, and on sampling and `on_text`.
  DraftCounts draft_counts;       ///< If the session speculates.
};

/// The tokens of a text to be continued, such as a rendered chat: with one BOS if the tokenizer
/// or the text has it, and no EOS added.
std::vector<Token> encode_prompt(const Tokenizer& tokenizer, std::string_view text);

/// How many tokens of `prompt` the prompt for `text` would start with: one of its `boundaries`.
int64_t shared_length(const Tokenizer& tokenizer, std::span<const Token> prompt,
                      std::string_view text);

/// Continues `prompt`, which is the whole sequence so far. What the session holds is kept as far
/// as it agrees with the prompt, so each turn of a chat costs only its new tokens; after changing
/// hooks, truncate the session first. Throws for an empty prompt or one beyond the context.
Generation generate(Session& session, std::span<const Token> prompt,
                    const GenerateOptions& options = {});

}  // namespace bitlens
