#include "server/openai/messages.h"

namespace bitlens::server {
namespace {

std::string read_content(const Field& content) {
  if (!content.json().is_array()) return content.text();
  std::string text;
  for (const Field& item : content.items()) {
    Fields part(item);
    const std::string type = part["type"].text();
    if (type != "text" && type != "refusal")
      part["type"].expected("\"text\", as only text is read");
    text += (text.empty() ? "" : "\n") + part[type].text();
    part.pass_over({"prompt_cache_breakpoint"});
    part.refuse_the_rest();
  }
  return text;
}

/// A model may have written them wrongly, and they then stay a string.
OrderedJson read_arguments(const Field& arguments) {
  if (arguments.json().is_object()) return arguments.json();
  const std::string text = arguments.text();
  try {
    return parse_ordered_json(text.empty() ? "{}" : text);
  } catch (const Error&) {
    return text;
  }
}

OrderedJson read_past_call(const Field& given) {
  Fields call(given);
  Fields function(call["function"]);
  const OrderedJson parsed = read_arguments(function["arguments"]);
  OrderedJson read = {{"type", "function"},
                      {"function", {{"name", function["name"].text()}, {"arguments", parsed}}}};
  if (call["id"]) read["id"] = call["id"].text();
  return read;
}

OrderedJson read_message(const Field& given) {
  Fields fields(given);
  std::string role = fields["role"].text();
  if (role == "developer") role = "system";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool")
    fields["role"].expected("system, developer, user, assistant or tool");

  const bool has_refused = role == "assistant" && fields["refusal"] && !fields["content"];
  const Field content = fields[has_refused ? "refusal" : "content"];
  const bool is_silent = role == "assistant" && !content;
  OrderedJson message = {{"role", role}, {"content", is_silent ? "" : read_content(content)}};
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (fields[key]) message[key] = fields[key].text();
  }
  for (const Field& call : fields["tool_calls"].items())
    message["tool_calls"].push_back(read_past_call(call));
  fields.pass_over({"annotations", "parsed"});  // Clients send back what they made of a reply.
  fields.refuse_the_rest();
  return message;
}

}  // namespace

OrderedJson read_messages(const Field& messages) {
  OrderedJson read = OrderedJson::array();
  for (const Field& message : messages.items()) read.push_back(read_message(message));
  if (read.empty()) messages.expected("at least one message");
  return read;
}

}  // namespace bitlens::server
