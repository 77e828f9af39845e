#include "cli/terminal/conversation.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/json.h"
#include "cli/models.h"
#include "cli/terminal/console.h"
#include "cli/terminal/interrupt.h"

namespace bitlens::cli {
namespace {

std::string describe_rate(int64_t tokens, double seconds) {
  if (tokens == 0 || seconds <= 0) return "";
  return fmt::format(" at {:.1f}/s", static_cast<double>(tokens) / seconds);
}

std::string describe_guesses(const DraftCounts& counts) {
  if (counts.drafted == 0) return "";
  return fmt::format("; {} of {} guesses accepted", counts.accepted, counts.drafted);
}

std::string_view describe_stop(StopReason reason) {
  switch (reason) {
    case StopReason::length: return "; length limit reached";
    case StopReason::context_full: return "; the context is full";
    case StopReason::cancelled: return "; interrupted";
    case StopReason::stop_token:
    case StopReason::stop_text: break;
  }
  return "";
}

std::string describe_generation(const Generation& result, int64_t prompt_tokens) {
  const bool prompt_was_cut = result.stop_reason == StopReason::cancelled && result.tokens.empty();
  if (prompt_was_cut) return "[interrupted]";
  const int64_t fed = prompt_tokens - result.reused_tokens;
  return fmt::format("[prompt: {} tokens{}; reply: {} tokens{}{}{}]", fed,
                     describe_rate(fed, result.prompt_seconds), result.tokens.size(),
                     describe_rate(result.generation_steps, result.generation_seconds),
                     describe_guesses(result.draft_counts), describe_stop(result.stop_reason));
}

}  // namespace

Conversation::Conversation(const Model& model, const RunCommand& command)
    : session_(model), sampling_(command.sampling), system_(command.system) {
  model.tokenizer();  // If there is none, say so before anything else.
  session_.speculate(load_draft(model, command.draft));
  if (command.steering) {
    Steering scaled;
    scaled.add(Steering::load(*command.steering), static_cast<float>(command.steering_scale));
    with_context(*command.steering, [&] { session_.steer(scaled); });
  }
  if (!command.images.empty()) images_ = load_images(vision_.emplace(model), command.images);
  if (command.raw) return;
  template_ = model.chat_template();
  if (!template_) print_note("note: this model has no chat template, so it continues the text");
}

std::vector<Token> Conversation::encode(const std::vector<Message>& turns) const {
  const Tokenizer& tokenizer = session_.model().tokenizer();
  if (!template_) {
    return encode_prompt(tokenizer,
                         with_images((system_ ? *system_ + "\n\n" : "") + turns.back().content));
  }
  return encode_prompt(tokenizer, render(turns));
}

std::string Conversation::render(std::vector<Message> turns) const {
  if (system_) turns.insert(turns.begin(), {"system", *system_});
  if (!vision_) return template_.value().render(turns);
  OrderedJson messages;
  for (const Message& turn : turns)
    messages.push_back({{"role", turn.role}, {"content", turn.content}});
  OrderedJson& first = messages[system_ ? 1 : 0]["content"];
  OrderedJson parts(images_.size(), OrderedJson{{"type", "image"}});
  parts.push_back({{"type", "text"}, {"text", first}});
  first = parts;
  return with_images(vision_->render(
      template_.value(), dump_json({{"messages", messages}, {"add_generation_prompt", true}})));
}

std::string Conversation::with_images(const std::string& text) const {
  return vision_ ? vision_->expand(text, images_) : text;
}

/// How much of `prompt` stays in the next turn. A template may rewrite the rest.
std::vector<int64_t> Conversation::boundaries(std::vector<Message> turns,
                                              std::span<const Token> prompt) const {
  if (is_raw() || session_.model().info().can_rewind) return {};
  turns.insert(turns.end(), {{"assistant", "."}, {"user", "."}});
  try {
    return {shared_length(session_.model().tokenizer(), prompt, render(turns))};
  } catch (const Error&) {
    return {};  // The template allows no next turn.
  }
}

/// Drops the oldest exchanges from `turns` until there is room for a reply.
std::vector<Token> Conversation::encode_to_fit(std::vector<Message>& turns) const {
  constexpr int64_t kReplyRoom = 512;
  const int64_t context = session_.model().info().context;
  const int64_t limit = context - std::min(context / 4, kReplyRoom);
  std::vector<Token> prompt = encode(turns);
  const size_t turns_before = turns.size();
  while (std::ssize(prompt) > limit && turns.size() > 1) {
    turns.erase(turns.begin(), turns.begin() + 2);
    prompt = encode(turns);
  }
  if (turns.size() < turns_before && std::ssize(prompt) <= context) {
    print_note(fmt::format("note: forgetting the {} oldest messages to fit the context",
                           turns_before - turns.size()));
  }
  return prompt;
}

void Conversation::reply(const std::string& text, std::optional<int64_t> max_tokens) {
  std::vector<Message> turns = turns_;
  turns.push_back({"user", text});
  const std::vector<Token> prompt = encode_to_fit(turns);
  const Generation result =
      generate(session_, prompt,
               {.sampling = sampling_,
                .max_tokens = max_tokens,
                .starts_text = !is_raw(),
                .on_text = print_result,
                .is_cancelled = is_interrupted,
                .boundaries = boundaries(turns, prompt),
                .tiles = vision_ ? vision_->place(prompt, images_) : std::vector<ImageTile>()});
  clear_interrupt();
  print_result("\n");
  print_note(describe_generation(result, std::ssize(prompt)));
  if (is_raw()) return;
  turns.push_back({"assistant", result.text});
  turns_ = std::move(turns);
}

}  // namespace bitlens::cli
