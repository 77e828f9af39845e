#include "server/openai/messages.h"

namespace bitlens::server {
namespace {

OrderedJson read_image_url(Reading& reading, const Parameter& image_url) {
  // Some clients give the URL in place of the object.
  Parameters fields(image_url.is_string() ? Parameter() : image_url);
  const Parameter url = image_url.is_string() ? image_url : fields["url"];
  fields.ignore({"detail"});
  reading.unread.note(fields);
  return reading.pictures.add_data_url(url);
}

OrderedJson read_content(Reading& reading, const Parameter& given) {
  if (!given.is_array()) return given.string();
  Content content;
  for (const Parameter& item : items_of(given)) {
    Parameters part(item);
    const std::string type = part["type"].string();
    if (type == "image_url") {
      content.add_picture(read_image_url(reading, part[type]));
    } else if (type == "text" || type == "refusal") {
      content.add_text(part[type].string());
    } else {
      part["type"].expected(R"("text" or "image_url", as video, audio and files are not read)");
    }
    part.ignore({"prompt_cache_breakpoint", "cache_control", "id", "index", "annotations"});
    reading.unread.note(part);
  }
  return content.json();
}

OrderedJson read_message(Reading& reading, const Parameter& given) {
  Parameters fields(given);
  std::string role = fields["role"].string();
  if (role == "developer") role = "system";
  if (role == "function") role = "tool";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool")
    fields["role"].expected("system, developer, user, assistant or tool");

  const bool has_refused =
      role == "assistant" && fields["refusal"].present() && !fields["content"].present();
  const Parameter content = fields[has_refused ? "refusal" : "content"];
  const bool is_silent = role == "assistant" && !content.present();
  OrderedJson message = {{"role", role},
                         {"content", is_silent ? OrderedJson("") : read_content(reading, content)}};
  for (const char* key : {"name", "tool_call_id"}) {
    if (fields[key].present()) message[key] = fields[key].string();
  }
  if (const Parameter thought =
          any_spelling(fields, {"reasoning_content", "reasoning", "thinking"});
      thought.present())
    message["reasoning_content"] = thought.string();
  for (const Parameter& call : items_of(fields["tool_calls"]))
    message["tool_calls"].push_back(
        past_call(call["id"], call["function"]["name"], call["function"]["arguments"]));
  if (const Parameter call = fields["function_call"]; call.present())
    message["tool_calls"].push_back(past_call({}, call["name"], call["arguments"]));
  // Clients send back what they made of a reply. Only the last message's `prefix` has a meaning.
  fields.ignore({"annotations", "parsed", "reasoning_details", "provider_specific_fields",
                 "cache_control", "id", "prefix"});
  reading.unread.note(fields);
  return message;
}

}  // namespace

void read_messages(Reading& reading, ChatRequest& request) {
  for (const Parameter& message : items_of(request.source)) {
    request.messages.push_back(read_message(reading, message));
    request.continues = message["prefix"].boolean_or(false);
  }
  request.continues = reading.body["continue_final_message"].boolean_or(request.continues);
  const Parameter opens_turn = reading.body["add_generation_prompt"];
  if (!opens_turn.boolean_or(true)) request.continues = true;
  if (request.continues && opens_turn.boolean_or(false))
    opens_turn.refuse("a message that is continued has no new turn after it");
}

}  // namespace bitlens::server
