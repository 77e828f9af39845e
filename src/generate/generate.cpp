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
    result_.reused_tokens = session_.shared_length(prompt.first(prompt.size() - 1), options_.tiles);
    session_.truncate(result_.reused_tokens);
    session_.plan_snapshots(options_.boundaries);

    std::span<const float> logits;
    for (int64_t first = result_.reused_tokens; first < std::ssize(prompt);) {
      if (is_cancelled()) return {};
      int64_t end = std::min<int64_t>(std::ssize(prompt), first + info_.batch_size);
      for (const ImageTile& tile : options_.tiles) {
        if (tile.first < end && end < tile.end())
          end = tile.first > first ? tile.first : tile.end();
      }
      logits = session_.feed_with_images(prompt.subspan(first, end - first), options_.tiles);
      first = end;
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
  check_tiles_within(options.tiles, std::ssize(prompt));
  // The prompt may be a view of the session's own tokens, which are about to change.
  const std::vector<Token> copy(prompt.begin(), prompt.end());
  return Generator(session, options, std::ssize(copy)).run(copy);
}

}  // namespace bitlens
