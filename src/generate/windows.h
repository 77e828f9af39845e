#pragma once

// How a text is cut up and scored, for perplexity and for comparisons.

#include <vector>

#include "bitlens/perplexity.h"

namespace bitlens {

using Window = std::vector<Token>;

/// A text's tokens, in which spellings of control tokens are plain text.
struct ScoredText {
  ScoredText(const Tokenizer& tokenizer, std::string_view text);

  std::vector<Token> tokens;
  std::optional<Token> bos;  ///< If the tokenizer adds it to texts.
};

/// The length that PerplexityOptions::window asks for. Throws if it does not fit.
int64_t window_length(int64_t asked, int64_t context);

/// Disjoint windows of two tokens or more, each opened by `bos` if that is given. Throws if they
/// have fewer than two tokens to score.
std::vector<Window> cut_windows(std::span<const Token> tokens, std::optional<Token> bos,
                                int64_t length);

struct Estimate {
  double mean = 0;
  double standard_error = 0;
};

Estimate estimate_mean(std::span<const double> samples);

Perplexity summarize_losses(std::span<const double> losses, int64_t windows);

}  // namespace bitlens
