#include "server/openai/choices.h"

#include <ctime>

#include "server/requests/chat_request.h"
#include "server/requests/options.h"

namespace bitlens::server {
namespace {

/// Adds a chunk as a client would: strings and arrays grow, and other values are replaced.
void join(OrderedJson& whole, const OrderedJson& part) {
  if (whole.is_string() && part.is_string()) {
    whole.get_ref<std::string&>() += part.get_ref<const std::string&>();
  } else if (whole.is_array() && part.is_array()) {
    whole.insert(whole.end(), part.begin(), part.end());
  } else if (whole.is_object() && part.is_object()) {
    for (const auto& [name, value] : part.items()) join(whole[name], value);
  } else if (!part.is_null()) {
    whole = part;
  }
}

}  // namespace

ChoiceExtras read_choice_options(Reading& reading, Generating& generating) {
  generating.choices = reading.body["n"].integer(1, kMostChoices, 1);
  generating.stops = read_stops(reading.body["stop"]);
  Parameters streaming(reading.body["stream_options"]);
  const bool streams_usage = streaming["include_usage"].boolean_or(false);
  streaming.ignore({"include_obfuscation"});
  reading.unread.note(streaming);
  return {streams_usage, reading.body["return_token_ids"].boolean_or(false)};
}

Parameter read_response_schema(Reading& reading) {
  const Parameter format = reading.body["response_format"];
  if (!format.present()) return reading.body["json_schema"];
  Parameters fields(format);
  const std::string type = fields["type"].string();
  if (type != "text" && type != "json_object" && type != "json_schema")
    fields["type"].expected("text, json_object or json_schema");
  Parameter schema = type != "text" ? fields["schema"] : Parameter();  // As llama.cpp has it.
  if (type == "json_object" && !schema.present()) schema = any_object_schema("");
  if (type == "json_schema" && !schema.present()) {
    Parameters described(fields["json_schema"]);
    schema = described["schema"];
    if (!schema.present()) schema.expected("a schema");
    described.ignore({"name", "description", "strict"});  // It is always strict.
    reading.unread.note(described);
  }
  reading.unread.note(fields);
  return schema.named(format.path());
}

ChoicesWriter::ChoicesWriter(Envelope envelope)
    : envelope_(std::move(envelope)), created_(std::time(nullptr)) {}

OrderedJson ChoicesWriter::wrap(OrderedJson choices) const {
  return {{"id", envelope_.id},
          {"object", envelope_.object},
          {"created", created_},
          {"model", envelope_.model},
          {"choices", std::move(choices)}};
}

OrderedJson ChoicesWriter::finish_reason(const Update& update) {
  if (!update.stop_reason) return nullptr;
  return reply::ending_of(update.stop_reason) == reply::Ending::whole ? "stop" : "length";
}

std::string ChoicesWriter::add(const Update& update, const Usage& /*usage*/) {
  OrderedJson choice = write(update, envelope_.extras.has_token_ids);
  if (envelope_.extras.has_token_ids) {
    choice["token_ids"] = OrderedJson::array();
    if (update.token) choice["token_ids"].push_back(update.token->token);
  }
  if (!envelope_.streams) join(choices_[update.request], choice);
  if (!envelope_.streams || choice.is_null()) return {};
  OrderedJson chunk = wrap(OrderedJson::array({choice}));
  if (envelope_.extras.streams_usage) chunk["usage"] = nullptr;
  return event(dump_json(chunk));
}

std::string ChoicesWriter::finish(const Usage& usage, const OrderedJson& extras) {
  for (OrderedJson& choice : choices_) finish_whole(choice);
  OrderedJson last = wrap(envelope_.streams ? OrderedJson::array() : std::move(choices_));
  last["usage"] = {{"prompt_tokens", usage.prompt},
                   {"completion_tokens", usage.reply},
                   {"total_tokens", usage.prompt + usage.reply},
                   {"prompt_tokens_details", {{"cached_tokens", usage.reused}}}};
  last.update(extras);
  if (!envelope_.streams) return dump_json(last);
  return (envelope_.extras.streams_usage || !extras.empty() ? event(dump_json(last)) : "") +
         event("[DONE]");
}

}  // namespace bitlens::server
