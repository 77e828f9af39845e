#include "bitlens/generate.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "generate/reply_writer.h"

namespace bitlens {
namespace {

/// The making of one reply.
class Generator {
 public:
  Generator(Session& session, const GenerateOptions& options, int64_t prompt_tokens)
      : session_(session),
        options_(options),
        info_(session.model().info()),
        writer_(session.model().tokenizer(), options, info_.context - prompt_tokens) {}

  Generation run(std::span<const Token> prompt) {
    const DraftCounts before = session_.draft_counts();
    const Stopwatch prompt_time;
    const std::span<const float> logits = feed_prompt(prompt);
    result_.prompt_seconds = prompt_time.seconds();

    const Stopwatch reply_time;
    if (logits.empty()) writer_.cancel();
    extend(logits);
    emit();
    result_.stop_reason = *writer_.stop_reason();
    result_.generation_seconds = reply_time.seconds();
    const DraftCounts after = session_.draft_counts();
    result_.draft_counts = {after.drafted - before.drafted, after.accepted - before.accepted};
    return std::move(result_);
  }

 private:
  bool is_cancelled() const { return options_.is_cancelled && options_.is_cancelled(); }

  /// Returns the last token's logits, or none if cancelled.
  std::span<const float> feed_prompt(std::span<const Token> prompt) {
    // The last token is always fed again, because a session does not keep logits.
    const std::span<const Token> reusable = prompt.first(prompt.size() - 1);
    const auto first_new = std::ranges::mismatch(reusable, session_.tokens()).in1;
    result_.reused_tokens = first_new - reusable.begin();
    session_.truncate(result_.reused_tokens);
    session_.plan_snapshots(options_.boundaries);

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

  void extend(std::span<const float> logits) {
    while (!writer_.stop_reason()) {
      const Token token = writer_.draw(logits, session_.tokens());
      if (writer_.stop_reason() != StopReason::stop_token) result_.tokens.push_back(token);
      emit();
      if (writer_.stop_reason()) return;
      if (is_cancelled()) return writer_.cancel();
      logits = session_.feed({&token, 1});
      ++result_.generation_steps;
    }
  }

  void emit() {
    const std::string text = writer_.take_text();
    result_.text += text;
    if (options_.on_text && !text.empty()) options_.on_text(text);
  }

  Session& session_;
  const GenerateOptions& options_;
  const ModelInfo& info_;
  ReplyWriter writer_;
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

int64_t shared_length(const Tokenizer& tokenizer, std::span<const Token> prompt,
                      std::string_view text) {
  return std::ranges::mismatch(prompt, encode_prompt(tokenizer, text)).in1 - prompt.begin();
}

Generation generate(Session& session, std::span<const Token> prompt,
                    const GenerateOptions& options) {
  check_prompt(prompt, session.model().info().context);
  // The prompt may be a view of the session's own tokens, which are about to change.
  const std::vector<Token> copy(prompt.begin(), prompt.end());
  return Generator(session, options, std::ssize(copy)).run(copy);
}

}  // namespace bitlens
