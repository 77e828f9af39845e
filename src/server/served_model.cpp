#include "server/served_model.h"

#include "base/error.h"

namespace bitlens::server {
namespace {

/// Empty if the template refuses.
std::string try_rendering(const ChatTemplate& chat, std::string_view variables) {
  try {
    return chat.render_json(variables);
  } catch (const Error&) {
    return {};
  }
}

CallStyle find_call_style(const ChatTemplate& chat) {
  std::string text = try_rendering(chat, R"({
    "tools": [{"type": "function", "function": {"name": "f", "description": "", "parameters": {}}}],
    "messages": [{"role": "user", "content": "?"}, {"role": "assistant", "content": "", "tool_calls":
      [{"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}]}]})");
  std::erase(text, ' ');
  std::erase(text, '\n');
  if (text.find(R"(<tool_call>{"name":"f","arguments":{"x":1}}</tool_call>)") != std::string::npos)
    return CallStyle::tagged;
  const bool is_bare = text.find(R"({"name":"f","parameters":{"x":1}})") != std::string::npos;
  return is_bare ? CallStyle::bare : CallStyle::unknown;
}

/// Qwen3's template writes an empty thought to turn thinking off.
bool shows_thoughts(const ChatTemplate& chat) {
  const std::string text = try_rendering(chat, R"({"enable_thinking": false,
    "add_generation_prompt": true, "messages": [{"role": "user", "content": "?"}]})");
  return text.find(kThoughtStart) != std::string::npos;
}

}  // namespace

ServedModel::ServedModel(Model served, std::string served_name, std::optional<ChatTemplate> chat,
                         std::map<std::string, Steering> vectors)
    : model(std::move(served)),
      name(std::move(served_name)),
      chat_template(std::move(chat)),
      steering(std::move(vectors)) {
  for (const auto& entry : steering)
    with_context("steering " + entry.first, [&] { entry.second.check(model.info().shape); });
  if (!chat_template) return;
  call_style = find_call_style(*chat_template);
  const bool has_token =
      model.tokenizer().encode(kThoughtStart, {.add_special = false}).size() == 1;
  can_think = has_token || shows_thoughts(*chat_template);
}

}  // namespace bitlens::server
