#include "base/error.h"
#include "bitlens/chat.h"
#include "chat/template_files.h"
#include "jinja/evaluator.h"
#include "jinja/json_variables.h"
#include "jinja/parser.h"

namespace bitlens {

struct ChatTemplate::State {
  State(std::string template_label, const std::string& source)
      : label(std::move(template_label)),
        program(with_context(label, [&] { return jinja::parse_template(source); })) {}

  std::string render(const jinja::Entries& given) const {
    // transformers defines these variables even if the caller does not.
    jinja::Entries variables = {
        {"tools", jinja::Value()}, {"documents", jinja::Value()}, {"add_generation_prompt", false}};
    for (const auto& [name, text] : special_tokens) jinja::set_entry(variables, name, text);
    for (const auto& [name, value] : given) jinja::set_entry(variables, name, value);

    if (tool_use_source && !jinja::find_entry(variables, "tools")->is_none()) {
      return with_context(label + " for tool use", [&] {
        return jinja::render_template(jinja::parse_template(*tool_use_source), variables);
      });
    }
    return with_context(label, [&] { return jinja::render_template(program, variables); });
  }

  std::string label;  // Starts every error message.
  jinja::Block program;
  // Parsed only when used, so that a fault in it does not prevent plain chat.
  std::optional<std::string> tool_use_source;
  std::map<std::string, std::string> special_tokens;
};

ChatTemplate::ChatTemplate(std::shared_ptr<const State> state) : state_(std::move(state)) {}

ChatTemplate::ChatTemplate(const std::string& source, std::string bos_token,
                           std::string eos_token) {
  auto state = std::make_shared<State>("chat template", source);
  state->special_tokens["bos_token"] = std::move(bos_token);
  state->special_tokens["eos_token"] = std::move(eos_token);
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

std::string ChatTemplate::render_json(std::string_view variables) const {
  return state_->render(
      with_context("chat template variables", [&] { return jinja::parse_variables(variables); }));
}

}  // namespace bitlens
