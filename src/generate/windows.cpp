#include "generate/windows.h"

#include <cmath>

#include "base/error.h"
#include "bitlens/generate.h"

namespace bitlens {

ScoredText::ScoredText(const Tokenizer& tokenizer, std::string_view text)
    : tokens(tokenizer.encode(text, {.add_special = false, .parse_special = false})),
      bos(encode_prompt(tokenizer, "").empty() ? std::nullopt : tokenizer.bos()) {}

int64_t window_length(int64_t asked, int64_t context) {
  constexpr int64_t kDefaultWindow = 512;
  const int64_t length = asked == 0 ? std::min(context, kDefaultWindow) : asked;
  if (length < 2 || length > context)
    fail("the window must be from 2 tokens to the context's {}, found {}", context, length);
  return length;
}

std::vector<Window> cut_windows(std::span<const Token> tokens, std::optional<Token> bos,
                                int64_t length) {
  std::vector<Window> windows;
  size_t scored = 0;
  for (size_t done = 0; done < tokens.size();) {
    Window window;
    if (bos) window.push_back(*bos);
    while (std::ssize(window) < length && done < tokens.size()) window.push_back(tokens[done++]);
    scored += window.size() - 1;
    if (window.size() >= 2) windows.push_back(std::move(window));
  }
  if (scored < 2)
    fail("the text is too short: perplexity needs 2 tokens to score, found {}", scored);
  return windows;
}

Estimate estimate_mean(std::span<const double> samples) {
  const auto count = static_cast<double>(samples.size());
  double mean = 0;
  for (const double sample : samples) mean += sample / count;
  double variance = 0;
  for (const double sample : samples) variance += (sample - mean) * (sample - mean) / (count - 1);
  return {mean, std::sqrt(variance / count)};
}

Perplexity summarize_losses(std::span<const double> losses, int64_t windows) {
  const Estimate loss = estimate_mean(losses);
  return {.value = std::exp(loss.mean),
          .standard_error = std::exp(loss.mean) * loss.standard_error,
          .scored_tokens = std::ssize(losses),
          .windows = windows};
}

}  // namespace bitlens
