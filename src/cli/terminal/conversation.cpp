#include "cli/terminal/conversation.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/json.h"
#include "cli/chat_settings.h"
#include "cli/models.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"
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

OrderedJsonField read_schema(const std::string& given) {
  const bool is_json = reply::without_leading_space(given).starts_with('{');
  const std::string text = is_json ? given : read_text_file(given);
  return with_context("--schema", [&] { return OrderedJsonField::parse(text).named("--schema"); });
}

}  // namespace

Conversation::Conversation(const Model& model, const RunCommand& command)
    : session_(model),
      sampling_(choose_sampling(command.sampling, {}, model.path())),
      expectation_{.stops = command.stops},
      variables_(template_variables(command.chat)),
      system_(command.system) {
  model.tokenizer();  // If there is none, say so before anything else.
  if (command.schema) expectation_.schema = read_schema(*command.schema);
  session_.speculate(load_draft(model, command.draft));
  if (command.steering) {
    Steering scaled;
    scaled.add(Steering::load(*command.steering), static_cast<float>(command.steering_scale));
    with_context(*command.steering, [&] { session_.steer(scaled); });
  }
  if (!command.images.empty()) show(command.images);
  if (command.raw) return;
  format_ = choose_format(model, command.chat);
  if (!format_) print_note("note: this model has no chat template, so it continues the text");
}

void Conversation::show(std::span<const std::string> files) {
  if (!vision_) vision_.emplace(session_.model());
  for (PreparedImage& image : load_images(*vision_, files))
    next_images_.push_back(std::move(image));
}

std::vector<PreparedImage> Conversation::images_of(const Turns& turns) {
  std::vector<PreparedImage> images;
  for (const Turn& turn : turns)
    images.insert(images.end(), turn.images.begin(), turn.images.end());
  return images;
}

std::string Conversation::render(const Turns& turns) const {
  const std::vector<PreparedImage> images = images_of(turns);
  if (!format_) {
    const std::string text = (system_ ? *system_ + "\n\n" : "") + turns.back().text;
    return images.empty() ? text : vision_.value().expand(text, images);
  }
  OrderedJson messages;
  if (system_) messages.push_back({{"role", "system"}, {"content", *system_}});
  for (const Turn& turn : turns) {
    OrderedJson parts(turn.images.size(), OrderedJson{{"type", "image"}});
    parts.push_back({{"type", "text"}, {"text", turn.text}});
    messages.push_back(
        {{"role", turn.role}, {"content", turn.images.empty() ? OrderedJson(turn.text) : parts}});
    if (!turn.thought.empty()) messages.back()["reasoning_content"] = turn.thought;
  }
  OrderedJson variables = variables_.json();
  variables.update({{"messages", messages}, {"add_generation_prompt", true}});
  const ChatTemplate& chat = format_->chat_template();
  if (images.empty()) return chat.render_json(format_->adapt(variables));
  return vision_.value().expand(vision_->render(chat, format_->adapt(variables)), images);
}

/// How much of `prompt` stays in the next turn. A template may rewrite the rest.
std::vector<int64_t> Conversation::boundaries(Turns turns, std::span<const Token> prompt) const {
  if (is_raw() || session_.model().info().can_rewind) return {};
  turns.insert(turns.end(), {{"assistant", "."}, {"user", "."}});
  try {
    return {shared_length(session_.model().tokenizer(), prompt, render(turns))};
  } catch (const Error&) {
    return {};  // The template allows no next turn.
  }
}

/// Drops the oldest exchanges from `turns` until there is room for a reply.
std::string Conversation::render_to_fit(Turns& turns) const {
  constexpr int64_t kReplyRoom = 512;
  const int64_t context = session_.model().info().context;
  const int64_t limit = context - std::min(context / 4, kReplyRoom);
  const auto size_of = [&](const std::string& text) {
    return std::ssize(encode_prompt(session_.model().tokenizer(), text));
  };
  std::string prompt = render(turns);
  const size_t turns_before = turns.size();
  while (turns.size() > 1 && size_of(prompt) > limit) {
    turns.erase(turns.begin(), turns.begin() + 2);
    prompt = render(turns);
  }
  if (turns.size() < turns_before && size_of(prompt) <= context) {
    print_note(fmt::format("note: forgetting the {} oldest messages to fit the context",
                           turns_before - turns.size()));
  }
  return prompt;
}

Generation Conversation::continue_text(std::span<const Token> prompt, GenerateOptions options) {
  const OrderedJsonField& schema = expectation_.schema;
  if (schema.present())
    options.grammar =
        schema.blame([&] { return Grammar::from_json_schema(dump_json(schema.json())); });
  options.stop_texts = expectation_.stops;
  options.on_text = print_result;
  return generate(session_, prompt, options);
}

void Conversation::reply(const std::string& text, std::optional<int64_t> max_tokens) {
  Turns turns = turns_;
  turns.push_back({"user", text, "", next_images_});
  const std::string rendered = render_to_fit(turns);
  const std::vector<Token> prompt = encode_prompt(session_.model().tokenizer(), rendered);
  GenerateOptions options{.sampling = sampling_,
                          .max_tokens = max_tokens,
                          .is_cancelled = is_interrupted,
                          .boundaries = boundaries(turns, prompt)};
  if (const auto images = images_of(turns); !images.empty())
    options.tiles = vision_.value().place(prompt, images);

  Generation result;
  if (format_) {
    reply::ReplyParser parser = format_->prepare(rendered, expectation_, options);
    Turn& answer = turns.emplace_back(Turn{"assistant"});
    const auto print = [&](const reply::Parts& parts) {
      for (const auto& [kind, piece] : parts) {
        const bool is_thought = kind == reply::Part::Kind::thought;
        if (!is_thought && answer.text.empty() && !answer.thought.empty()) print_thought("\n\n");
        (is_thought ? print_thought : print_result)(piece);
        (is_thought ? answer.thought : answer.text) += piece;
      }
    };
    options.on_text = [&](std::string_view piece) { print(parser.push(piece)); };
    result = generate(session_, prompt, options);
    print(parser.push("", reply::ending_of(result.stop_reason)));
    turns_ = std::move(turns);
    next_images_.clear();
  } else {
    result = continue_text(prompt, std::move(options));
  }
  clear_interrupt();
  print_result("\n");
  print_note(describe_generation(result, std::ssize(prompt)));
}

}  // namespace bitlens::cli
