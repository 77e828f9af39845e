#include "bitlens/generate.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"

namespace bitlens {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void check_prompt(const ModelInfo& info, std::span<const Token> prompt) {
  if (prompt.empty()) fail("the prompt is empty");
  if (std::ssize(prompt) > info.context) {
    fail("the prompt has {} tokens, but the context holds {}", prompt.size(), info.context);
  }
}

/// The making of one reply.
class Generator {
 public:
  Generator(Session& session, const GenerateOptions& options)
      : session_(session),
        options_(options),
        info_(session.model().info()),
        tokenizer_(session.model().tokenizer()),
        sampler_(options.sampling),
        stream_(tokenizer_, options.starts_text) {}

  Generation run(std::span<const Token> prompt) {
    const Clock::time_point prompt_start = Clock::now();
    const std::span<const float> logits = feed_prompt(prompt);
    result_.prompt_seconds = seconds_since(prompt_start);

    const Clock::time_point reply_start = Clock::now();
    result_.stop_reason = logits.empty() ? StopReason::cancelled : extend(logits);
    emit(stream_.finish());
    result_.generation_seconds = seconds_since(reply_start);
    return std::move(result_);
  }

 private:
  bool is_cancelled() const { return options_.is_cancelled && options_.is_cancelled(); }

  bool is_stop_token(Token token) const {
    const std::vector<Token>& stops =
        options_.stop_tokens ? *options_.stop_tokens : tokenizer_.stop_tokens();
    return std::ranges::find(stops, token) != stops.end();
  }

  /// Returns the last token's logits, or none if cancelled.
  std::span<const float> feed_prompt(std::span<const Token> prompt) {
    // The last token is always fed again, because a session does not keep logits.
    const std::span<const Token> reusable = prompt.first(prompt.size() - 1);
    const auto first_new = std::ranges::mismatch(reusable, session_.tokens()).in1;
    result_.reused_tokens = first_new - reusable.begin();
    session_.truncate(result_.reused_tokens);

    std::span<const Token> rest = prompt.subspan(static_cast<size_t>(result_.reused_tokens));
    std::span<const float> logits;
    while (!rest.empty()) {
      if (is_cancelled()) return {};
      const size_t count = std::min(rest.size(), static_cast<size_t>(info_.batch_size));
      logits = session_.feed(rest.first(count));
      rest = rest.subspan(count);
    }
    return logits;
  }

  StopReason extend(std::span<const float> logits) {
    if (options_.max_tokens == 0) return StopReason::length;
    // An embedding is often padded with rows that stand for no text.
    const size_t vocabulary = std::min(logits.size(), static_cast<size_t>(tokenizer_.size()));
    while (true) {
      const Token token = sampler_.sample(logits.first(vocabulary), session_.tokens());
      if (is_stop_token(token)) return StopReason::stop_token;
      result_.tokens.push_back(token);
      emit(stream_.push(token));

      if (options_.max_tokens == std::ssize(result_.tokens)) return StopReason::length;
      if (std::ssize(session_.tokens()) == info_.context) return StopReason::context_full;
      if (is_cancelled()) return StopReason::cancelled;
      logits = session_.feed({&token, 1});
      ++result_.generation_steps;
    }
  }

  void emit(const std::string& text) {
    result_.text += text;
    if (options_.on_text && !text.empty()) options_.on_text(text);
  }

  Session& session_;
  const GenerateOptions& options_;
  const ModelInfo& info_;
  const Tokenizer& tokenizer_;
  Sampler sampler_;
  TextStream stream_;
  Generation result_;
};

}  // namespace

std::vector<Token> encode_prompt(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<Token> tokens = tokenizer.encode(text, {.add_special = false});
  const std::optional<Token> bos = tokenizer.bos();
  if (!bos || (!tokens.empty() && tokens.front() == *bos)) return tokens;
  // An empty text shows what the tokenizer adds.
  const std::vector<Token> added = tokenizer.encode("");
  if (!added.empty() && added.front() == *bos) tokens.insert(tokens.begin(), *bos);
  return tokens;
}

Generation generate(Session& session, std::span<const Token> prompt,
                    const GenerateOptions& options) {
  check_prompt(session.model().info(), prompt);
  if (options.max_tokens.value_or(0) < 0) {
    fail("max_tokens must be 0 or more, found {}", options.max_tokens.value_or(0));
  }
  // The prompt may be a view of the session's own tokens, which are about to change.
  const std::vector<Token> copy(prompt.begin(), prompt.end());
  return Generator(session, options).run(copy);
}

}  // namespace bitlens
