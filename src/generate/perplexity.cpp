#include "bitlens/perplexity.h"

#include "bitlens/session.h"
#include "engine/tokens.h"
#include "generate/scores.h"
#include "generate/windows.h"

namespace bitlens {

Perplexity perplexity(const Model& model, std::span<const Token> tokens, std::optional<Token> bos,
                      const PerplexityOptions& options) {
  const ModelInfo& info = model.info();
  const int64_t length = window_length(options.window, info.context);
  // The session never sees the last token of a window, so it cannot check that one.
  check_tokens(tokens, info.shape.vocabulary);

  const std::vector<Window> windows = cut_windows(tokens, bos, length);
  Session session(model);
  std::vector<double> losses;
  int64_t done = 0;
  for (const Window& window : windows) {
    const auto score = [&](int64_t position, std::span<const float> logits) {
      losses.push_back(log_normalizer(logits) - logits[window[position + 1]]);
    };
    session.truncate(0);
    session.feed(std::span(window).first(window.size() - 1), score);
    done = &window == &windows.back() ? std::ssize(tokens) : done + length - (bos ? 1 : 0);
    if (options.on_progress) options.on_progress(done, std::ssize(tokens));
  }
  return summarize_losses(losses, std::ssize(windows));
}

Perplexity perplexity(const Model& model, std::string_view text, const PerplexityOptions& options) {
  const ScoredText scored(model.tokenizer(), text);
  return perplexity(model, scored.tokens, scored.bos, options);
}

}  // namespace bitlens
