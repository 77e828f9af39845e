#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "bitlens/model.h"
#include "bitlens/types.h"

namespace bitlens {

struct PerplexityOptions {
  /// Tokens per window, with any BOS. 0: the model's context, but at most 512.
  int64_t window = 0;
  /// Called after each window with the number of tokens read so far, and the total.
  std::function<void(int64_t done, int64_t total)> on_progress;
};

struct Perplexity {
  double value = 0;           ///< exp(mean loss), a loss being a token's negative log-likelihood.
  double standard_error = 0;  ///< `value` times the standard error of the mean loss.
  int64_t scored_tokens = 0;
  int64_t windows = 0;
};

/// Cuts `tokens` into disjoint windows, each opened by `bos` if that is given; the last may be
/// short. Each window starts from an empty cache, and all its tokens but the first are scored.
/// Throws if fewer than two tokens are scored.
Perplexity perplexity(const Model& model, std::span<const Token> tokens, std::optional<Token> bos,
                      const PerplexityOptions& options = {});

/// The same for `text`, in which spellings of control tokens are plain text. Windows open with
/// BOS if the tokenizer adds it to texts.
Perplexity perplexity(const Model& model, std::string_view text,
                      const PerplexityOptions& options = {});

}  // namespace bitlens
