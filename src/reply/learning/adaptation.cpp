#include "reply/learning/adaptation.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bitlens/error.h"
#include "reply/expectation.h"
#include "reply/learning/probes.h"

namespace bitlens::reply {
namespace {

bool shows(std::string_view prompt, std::string_view text) {
  return prompt.find(text) != std::string_view::npos;
}

/// A call, with an id such as clients have, and its result.
OrderedJson probe_with_result() {
  OrderedJson answer = probe::answer("", "", {{probe::string()}});
  answer["tool_calls"][0]["id"] = "call_0123456789";
  OrderedJson variables = probe::conversation(answer);
  variables["messages"].push_back(
      {{"role", "tool"}, {"content", probe::kResult}, {"tool_call_id", "call_0123456789"}});
  return variables;
}

/// Joins two contents, each a string or a list of parts.
OrderedJson joined_contents(const OrderedJson& first, const OrderedJson& second,
                            std::string_view gap) {
  if (first.is_string() && second.is_string()) {
    const auto& text = first.get_ref<const std::string&>();
    return fmt::format("{}{}{}", text, text.empty() ? "" : gap,
                       second.get_ref<const std::string&>());
  }
  OrderedJson parts = OrderedJson::array();
  for (const OrderedJson& content : {first, OrderedJson(gap), second}) {
    if (content.is_array()) parts.insert(parts.end(), content.begin(), content.end());
    if (content.is_string()) parts.push_back({{"type", "text"}, {"text", content}});
  }
  return parts;
}

/// Makes results the user's words, in one message with any that follow them.
OrderedJson with_results_from_user(const OrderedJson& messages) {
  OrderedJson turns = OrderedJson::array();
  bool follows_result = false;
  for (OrderedJson message : messages) {
    const bool is_result = message["role"] == "tool";
    if (is_result) {
      const OrderedJson opened = joined_contents("<tool_response>", message["content"], "\n");
      message = {{"role", "user"}, {"content", joined_contents(opened, "</tool_response>", "\n")}};
    }
    if (follows_result && message["role"] == "user") {
      turns.back()["content"] = joined_contents(turns.back()["content"], message["content"], "\n");
    } else {
      turns.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  return turns;
}

void fill_in_tool(OrderedJson& function) {
  function.emplace("description", "");
  function.emplace("parameters", OrderedJson{{"type", "object"}});
  if (!function["parameters"].is_object()) return;
  function["parameters"].emplace("properties", OrderedJson::object());
  function["parameters"].emplace("required", OrderedJson::array());
  for (OrderedJson& property : function["parameters"]["properties"]) {
    if (property.is_object()) property.emplace("description", "");
  }
}

}  // namespace

Adaptation::Adaptation(const ChatTemplate& chat, const Knows& knows) {
  OrderedJson asked = probe::conversation(nullptr);
  shows_tools_ = shows(try_rendering(chat, asked), probe::kName);
  OrderedJson& function = asked["tools"][0]["function"];
  function["parameters"]["properties"]["other"] = {{"type", "string"}};
  const OrderedJson bare = {{"type", "function"}, {"function", {{"name", "bare"}}}};
  asked["tools"].push_back(bare);
  needs_full_tools_ = shows_tools_ && try_rendering(chat, asked).empty();
  asked.erase("tools");
  const OrderedJson system = {{"role", "system"}, {"content", probe::kText}};
  asked["messages"].insert(asked["messages"].begin(), system);
  takes_system_ = shows(try_rendering(chat, asked), probe::kText);

  needs_thought_ =
      try_rendering(chat, probe::conversation(probe::answer("", probe::kText))).empty();
  if (!find_call_spelling(chat)) {
    const CallForm& form = choose_call_form(knows);
    call_writer_.emplace(std::string(form.source));
    is_generic_ = form.is_generic();
  }
  find_thought_field(chat);
  // A template that knows no tools may print any role, but its model has seen only the usual ones.
  shows_results_ = (shows_tools_ || !call_writer_) &&
                   shows(try_rendering(chat, probe_with_result()), probe::kResult);
}

std::string Adaptation::try_rendering(const ChatTemplate& chat,
                                      const OrderedJson& variables) const {
  try {
    return chat.render_json(dump_json(apply(variables)));
  } catch (const Error&) {
    return {};
  }
}

/// Tries each way of spelling a call, and keeps the first in which the template writes it.
bool Adaptation::find_call_spelling(const ChatTemplate& chat) {
  OrderedJson variables = probe_with_result();
  variables["messages"].erase(2);
  for (const IdStyle ids : {IdStyle::as_given, IdStyle::nine_characters, IdStyle::with_name}) {
    for (const int choice : {0, 1, 2, 3}) {
      ids_ = ids;
      needs_arguments_as_text_ = choice % 2 == 1;
      needs_null_content_ = choice >= 2;
      const std::string prompt = try_rendering(chat, variables);
      const std::string turn =
          prompt.substr(std::min(prompt.rfind(probe::kQuestion), prompt.size()));
      // A template that prints its arguments as they come expects a text.
      const bool prints_python = shows(turn, fmt::format("{{'{}", probe::kKey));
      if (shows(turn, probe::kName) && shows(turn, probe::kStringStart) && !prints_python)
        return true;
    }
  }
  ids_ = IdStyle::as_given;
  needs_arguments_as_text_ = needs_null_content_ = false;
  return false;
}

void Adaptation::find_thought_field(const ChatTemplate& chat) {
  const auto find = [&](std::string& field, const OrderedJson& answer) {
    OrderedJson variables = probe::conversation(answer);
    variables["enable_thinking"] = true;
    for (const char* name : {"reasoning_content", "thinking", "reasoning", "tool_plan"}) {
      field = name;
      if (shows(try_rendering(chat, variables), probe::kThought)) return;
    }
    field = "reasoning_content";
  };
  find(thought_field_, probe::answer(probe::kThought, probe::kText));
  find(thought_field_by_calls_, probe::answer(probe::kThought, "", {{probe::string()}}));
  const OrderedJson all = probe::answer(probe::kThought, probe::kText, {{probe::string()}});
  takes_thought_and_text_by_calls_ = !try_rendering(chat, probe::conversation(all)).empty();
}

/// Notes the name and the new id of each call under its old id.
void Adaptation::adapt_assistant(OrderedJson& message, OrderedJson& calls_by_id) const {
  const bool has_calls = message.contains("tool_calls");
  if (needs_thought_) message.emplace("reasoning_content", "");
  if (message.contains("reasoning_content")) {
    const OrderedJson thought = message["reasoning_content"];
    message[has_calls ? thought_field_by_calls_ : thought_field_] = thought;
    if (has_calls && !takes_thought_and_text_by_calls_ && !is_empty_string(message["content"]))
      message.erase(thought_field_by_calls_);
  }
  if (!has_calls) return;
  for (OrderedJson& call : message["tool_calls"]) {
    OrderedJson& function = call["function"];
    const std::string id = call.value("id", "");
    if (ids_ == IdStyle::with_name)
      call["id"] = fmt::format("functions.{}:{}", function.value("name", ""), calls_by_id.size());
    if (ids_ == IdStyle::nine_characters && id.size() != 9)
      call["id"] = fmt::format("call{:05}", calls_by_id.size() % 100'000);
    calls_by_id[id] = {{"name", function["name"]}, {"id", call.value("id", "")}};
    if (needs_arguments_as_text_ && !function["arguments"].is_string())
      function["arguments"] = dump_json(function["arguments"]);
    // A form lists the arguments one by one, which malformed ones do not allow.
    if (call_writer_ && !is_generic_ && !function["arguments"].is_object())
      function["arguments"] = OrderedJson::object();
  }
  if (needs_null_content_ && is_empty_string(message["content"])) message["content"] = nullptr;
  if (!call_writer_) return;
  const std::string calls =
      call_writer_->render_json(dump_json({{"calls", message["tool_calls"]}}));
  message["content"] = joined_contents(message["content"], calls, "\n");
  message.erase("tool_calls");
}

void Adaptation::add_instructions(OrderedJson& variables) const {
  std::string text;
  if (!shows_tools_) {
    text = "You can call these functions:\n";
    for (const OrderedJson& tool : variables["tools"]) text += dump_json(tool["function"]) + "\n";
    text += "\n";
    variables["tools"] = nullptr;
  }
  text += fmt::format(
      "To call a function, reply in exactly this form, and wait for its result:\n{}\n"
      "Once you have the result, or if no function is needed, answer in plain words.",
      example_call);
  OrderedJson& messages = variables["messages"];
  if (messages[0]["role"] == "system") {
    messages[0]["content"] = joined_contents(messages[0]["content"], text, "\n\n");
  } else if (!takes_system_ && messages[0]["role"] == "user") {
    messages[0]["content"] = joined_contents(text, messages[0]["content"], "\n\n");
  } else {
    const OrderedJson system = {{"role", takes_system_ ? "system" : "user"}, {"content", text}};
    messages.insert(messages.begin(), system);
  }
}

OrderedJson Adaptation::apply(OrderedJson variables) const {
  OrderedJson calls_by_id = OrderedJson::object();
  for (OrderedJson& message : variables["messages"]) {
    if (message["role"] == "assistant") adapt_assistant(message, calls_by_id);
    const std::string id = message.value("tool_call_id", "");
    if (message["role"] != "tool" || !calls_by_id.contains(id)) continue;
    message.emplace("name", OrderedJson(calls_by_id[id]["name"]));
    message["tool_call_id"] = calls_by_id[id]["id"];
  }
  if (!shows_results_) variables["messages"] = with_results_from_user(variables["messages"]);
  if (!variables.contains("tools") || variables["tools"].empty()) return variables;
  for (OrderedJson& tool : variables["tools"]) {
    if (needs_full_tools_) fill_in_tool(tool["function"]);
  }
  if (!shows_tools_ || is_generic_) add_instructions(variables);
  return variables;
}

bool is_empty_string(const OrderedJson& value) {
  return value.is_string() && value.get_ref<const std::string&>().empty();
}

}  // namespace bitlens::reply
