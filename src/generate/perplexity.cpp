#include "bitlens/perplexity.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "bitlens/generate.h"
#include "bitlens/session.h"

namespace bitlens {
namespace {

constexpr int64_t kDefaultWindow = 512;

double negative_log_likelihood(std::span<const float> logits, Token target) {
  const float highest = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  return std::log(total) + highest - logits[static_cast<size_t>(target)];
}

Perplexity summarize_losses(const std::vector<double>& losses, int64_t windows) {
  const auto count = static_cast<double>(losses.size());
  double mean = 0;
  for (const double loss : losses) mean += loss / count;
  double variance = 0;
  for (const double loss : losses) variance += (loss - mean) * (loss - mean) / (count - 1);
  return {.value = std::exp(mean),
          .standard_error = std::exp(mean) * std::sqrt(variance / count),
          .scored_tokens = std::ssize(losses),
          .windows = windows};
}

}  // namespace

Perplexity perplexity(const Model& model, std::span<const Token> tokens, std::optional<Token> bos,
                      const PerplexityOptions& options) {
  const ModelInfo& info = model.info();
  const int64_t length =
      options.window == 0 ? std::min(info.context, kDefaultWindow) : options.window;
  if (length < 2 || length > info.context) {
    fail("the window must be from 2 tokens to the context's {}, found {}", info.context, length);
  }
  // The session never sees the last token of a window, so it cannot check that one.
  for (const Token token : tokens) {
    if (token < 0 || token >= info.shape.vocabulary) {
      fail("token {} is outside the vocabulary of {}", token, info.shape.vocabulary);
    }
  }

  Session session(model);
  std::vector<double> losses;
  int64_t windows = 0;
  for (size_t done = 0; done < tokens.size();) {
    std::vector<Token> window;
    if (bos) window.push_back(*bos);
    while (std::ssize(window) < length && done < tokens.size()) window.push_back(tokens[done++]);
    if (window.size() >= 2) {
      const auto score = [&](int64_t position, std::span<const float> logits) {
        const Token next = window[static_cast<size_t>(position) + 1];
        losses.push_back(negative_log_likelihood(logits, next));
      };
      session.truncate(0);
      session.feed(std::span(window).first(window.size() - 1), score);
      ++windows;
    }
    if (options.on_progress) options.on_progress(static_cast<int64_t>(done), std::ssize(tokens));
  }
  if (losses.size() < 2) {
    fail("the text is too short: perplexity needs 2 tokens to score, found {}", losses.size());
  }
  return summarize_losses(losses, windows);
}

Perplexity perplexity(const Model& model, std::string_view text, const PerplexityOptions& options) {
  const Tokenizer& tokenizer = model.tokenizer();
  const bool adds_bos = !encode_prompt(tokenizer, "").empty();
  const std::vector<Token> tokens =
      tokenizer.encode(text, {.add_special = false, .parse_special = false});
  return perplexity(model, tokens, adds_bos ? tokenizer.bos() : std::nullopt, options);
}

}  // namespace bitlens
