#include "server/openai/messages.h"

#include <nlohmann/json.hpp>

namespace bitlens::server {
namespace {

OrderedJson read_content(const Parameter& content, Pictures& pictures) {
  if (!content.is_array()) return content.string();
  std::string text;
  OrderedJson parts;
  bool has_pictures = false;
  for (const Parameter& item : items_of(content)) {
    Parameters part(item);
    const std::string type = part["type"].string();
    if (type == "image_url") {
      pictures.read(part[type]);
      parts.push_back({{"type", "image"}});
      has_pictures = true;
    } else if (type == "text" || type == "refusal") {
      text += (text.empty() ? "" : "\n") + part[type].string();
      parts.push_back({{"type", "text"}, {"text", part[type].string()}});
    } else {
      part["type"].expected(R"("text" or "image_url", as video, audio and files are not read)");
    }
    part.ignore({"prompt_cache_breakpoint"});
    refuse_unread(part);
  }
  return has_pictures ? parts : OrderedJson(text);
}

/// A past call's arguments as JSON. If the model wrote them wrongly, they stay a string.
OrderedJson read_arguments(const Parameter& arguments) {
  if (arguments.is_object()) return arguments.json();
  std::string text = arguments.string();
  try {
    return parse_ordered_json(text.empty() ? "{}" : text);
  } catch (const Error&) {
    return text;
  }
}

OrderedJson read_past_call(const Parameter& given) {
  Parameters call(given);
  Parameters function(call["function"]);
  const OrderedJson parsed = read_arguments(function["arguments"]);
  OrderedJson read = {{"type", "function"},
                      {"function", {{"name", function["name"].string()}, {"arguments", parsed}}}};
  if (call["id"].present()) read["id"] = call["id"].string();
  return read;
}

OrderedJson read_message(const Parameter& given, Pictures& pictures) {
  Parameters fields(given);
  std::string role = fields["role"].string();
  if (role == "developer") role = "system";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool")
    fields["role"].expected("system, developer, user, assistant or tool");

  const bool has_refused =
      role == "assistant" && fields["refusal"].present() && !fields["content"].present();
  const Parameter content = fields[has_refused ? "refusal" : "content"];
  const bool is_silent = role == "assistant" && !content.present();
  OrderedJson message = {
      {"role", role}, {"content", is_silent ? OrderedJson("") : read_content(content, pictures)}};
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (fields[key].present()) message[key] = fields[key].string();
  }
  for (const Parameter& call : items_of(fields["tool_calls"]))
    message["tool_calls"].push_back(read_past_call(call));
  fields.ignore({"annotations", "parsed"});  // Clients send back what they made of a reply.
  refuse_unread(fields);
  return message;
}

}  // namespace

OrderedJson read_messages(const Parameter& messages, Pictures& pictures) {
  OrderedJson read = OrderedJson::array();
  for (const Parameter& message : items_of(messages))
    read.push_back(read_message(message, pictures));
  if (read.empty()) messages.expected("at least one message");
  return read;
}

}  // namespace bitlens::server
