#include "base/error.h"
#include "bitlens/chat.h"
#include "chat/template_files.h"
#include "jinja/evaluator.h"
#include "jinja/json_variables.h"
#include "jinja/parser.h"

namespace bitlens {
namespace {

/// The messages, with each content that is a string made a list of one part.
jinja::Value with_text_parts(const jinja::Value& messages) {
  jinja::Values turns = messages.items();
  for (jinja::Value& turn : turns) {
    const jinja::Value* content =
        turn.is_dict() ? jinja::find_entry(turn.entries(), "content") : nullptr;
    if (content == nullptr || !content->is_string()) continue;
    const jinja::Value part(jinja::Entries{{"type", "text"}, {"text", *content}});
    jinja::Entries entries = turn.entries();
    jinja::set_entry(entries, "content", jinja::Value(jinja::Values(1, part)));
    turn = jinja::Value(std::move(entries));
  }
  return jinja::Value(std::move(turns));
}

}  // namespace

struct ChatTemplate::State {
  State(std::string template_label, std::string text)
      : label(std::move(template_label)),
        source(std::move(text)),
        program(with_context(label, [&] { return jinja::parse_template(source); })) {}

  /// Some templates for pictures, such as SmolVLM's first, drop a content that is a string.
  void probe_for_parts() {
    constexpr std::string_view kText = "a probe's text";
    const auto shows_text = [&](std::string_view content) {
      try {
        const std::string variables =
            fmt::format(R"({{"messages": [{{"role": "user", "content": {}}}]}})", content);
        return render(jinja::parse_variables(variables)).find(kText) != std::string::npos;
      } catch (const Error&) {
        return false;
      }
    };
    needs_parts = !shows_text(fmt::format(R"("{}")", kText)) &&
                  shows_text(fmt::format(R"([{{"type": "text", "text": "{}"}}])", kText));
  }

  std::string render(const jinja::Entries& given) const {
    // transformers defines these variables even if the caller does not.
    jinja::Entries variables = {
        {"tools", jinja::Value()}, {"documents", jinja::Value()}, {"add_generation_prompt", false}};
    for (const auto& [name, text] : special_tokens) jinja::set_entry(variables, name, text);
    for (const auto& [name, value] : given) {
      const bool wraps = needs_parts && jinja::equal(name, "messages") && value.is_list_or_tuple();
      jinja::set_entry(variables, name, wraps ? with_text_parts(value) : value);
    }

    if (tool_use_source && !jinja::find_entry(variables, "tools")->is_none()) {
      return with_context(label + " for tool use", [&] {
        return jinja::render_template(jinja::parse_template(*tool_use_source), variables);
      });
    }
    return with_context(label, [&] { return jinja::render_template(program, variables); });
  }

  std::string label;  // Starts every error message.
  std::string source;
  jinja::Block program;
  // Parsed only when used, so that a fault in it does not prevent plain chat.
  std::optional<std::string> tool_use_source;
  std::map<std::string, std::string> special_tokens;
  bool needs_parts = false;
};

ChatTemplate::ChatTemplate(std::shared_ptr<const State> state) : state_(std::move(state)) {}

ChatTemplate::ChatTemplate(const std::string& source, std::string bos_token,
                           std::string eos_token) {
  auto state = std::make_shared<State>("chat template", source);
  state->special_tokens["bos_token"] = std::move(bos_token);
  state->special_tokens["eos_token"] = std::move(eos_token);
  state->probe_for_parts();
  state_ = std::move(state);
}

std::optional<ChatTemplate> ChatTemplate::load(const std::filesystem::path& model) {
  StoredTemplates stored = read_stored_templates(model);
  if (stored.sources.empty()) return std::nullopt;
  if (!stored.sources.contains("default")) {
    fail("{}: none of the chat templates is named 'default'", stored.file.string());
  }
  auto state =
      std::make_shared<State>(stored.file.string() + ": chat template", stored.sources["default"]);
  if (stored.sources.contains("tool_use")) state->tool_use_source = stored.sources["tool_use"];
  state->special_tokens = std::move(stored.special_tokens);
  state->probe_for_parts();
  return ChatTemplate(std::move(state));
}

std::string ChatTemplate::render(std::span<const Message> messages,
                                 bool add_generation_prompt) const {
  jinja::Values turns;
  for (const Message& message : messages) {
    turns.emplace_back(jinja::Entries{{"role", message.role}, {"content", message.content}});
  }
  return state_->render({{"messages", jinja::Value(std::move(turns))},
                         {"add_generation_prompt", add_generation_prompt}});
}

bool ChatTemplate::mentions(std::string_view text) const {
  return (state_->source + state_->tool_use_source.value_or("")).find(text) != std::string::npos;
}

std::string ChatTemplate::render_json(std::string_view variables) const {
  return state_->render(
      with_context("chat template variables", [&] { return jinja::parse_variables(variables); }));
}

}  // namespace bitlens
