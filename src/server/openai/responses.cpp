// /v1/responses, which keeps no state: a request brings its whole conversation.

#include "server/openai/response_writer.h"
#include "server/requests/chat_request.h"
#include "server/requests/options.h"
#include "server/routes.h"

namespace bitlens::server {
namespace {

class ResponseReader {
 public:
  explicit ResponseReader(Reading& reading)
      : reading_(reading), body_(reading.body), request_(reading, "input") {}

  ChatRequest read() && {
    for (const char* name : {"previous_response_id", "conversation"}) {
      if (body_[name].present())
        body_[name].refuse("responses are not stored; send the whole conversation as input");
    }
    request_.generating.like.options.max_tokens = read_max_tokens(body_["max_output_tokens"]);
    accept_hints();
    read_settings();
    read_tools();
    if (const Parameter instructions = body_["instructions"]; instructions.present())
      request_.messages.push_back({{"role", "system"}, {"content", instructions.string()}});
    if (request_.source.is_string()) {
      request_.messages.push_back({{"role", "user"}, {"content", request_.source.string()}});
    } else {
      for (const Parameter& item : items_of(request_.source)) read_item(item);
    }
    return std::move(request_);
  }

 private:
  void accept_hints() {
    body_.ignore({"stream_options", "max_tool_calls", "client_metadata"});  // No tool is built in.
    const Parameter& root = body_.object();
    if (root["background"].json() == false) body_.ignore({"background"});
    if (root["top_logprobs"].json() == 0) body_.ignore({"top_logprobs"});
    if (root["truncation"].equals("disabled")) body_.ignore({"truncation"});
    for (const Parameter& wanted : items_of(body_["include"])) {
      if (wanted.equals("message.output_text.logprobs"))
        wanted.refuse("use /v1/chat/completions for log-probabilities");
    }
  }

  void read_settings() {
    Parameters reasoning(body_["reasoning"]);
    request_.set_reasoning_effort(reasoning["effort"]);
    reasoning.ignore({"summary", "generate_summary"});
    Parameters text(body_["text"]);
    text.ignore({"verbosity"});
    Parameters format(text["format"]);
    const std::string_view type = format["type"].string_or("text");
    if (type == "json_object") {
      request_.expectation.schema = any_object_schema("text.format");
    } else if (type == "json_schema") {
      request_.expectation.schema = format["schema"];
      if (!format["schema"].present()) format["schema"].expected("a schema");
      format.ignore({"name", "description", "strict"});
    } else if (type != "text") {
      format["type"].expected("text, json_object or json_schema");
    }
    for (const Parameters* object : {&reasoning, &text, &format}) reading_.unread.note(*object);
  }

  void read_tools() {
    request_.expectation.may_call_several = body_["parallel_tool_calls"].boolean_or(true);
    for (const Parameter& listed : items_of(body_["tools"])) {
      Parameters tool(listed);
      if (!tool["type"].equals("function"))
        tool["type"].expected("\"function\", as no tool is built in");
      request_.add_tool(tool["name"], tool["description"], tool["parameters"], tool["strict"]);
      tool.ignore({"output_schema"});
      reading_.unread.note(tool);
    }
    const Parameter choice = body_["tool_choice"];
    if (!choice.is_object()) return request_.choose_tools_by_word(choice);
    if (choice["type"].equals("function")) return request_.require_tool(choice["name"]);
    if (!choice["type"].equals("allowed_tools"))
      choice["type"].expected("function or allowed_tools");
    std::vector<Parameter> names;
    for (const Parameter& listed : items_of(choice["tools"])) names.push_back(listed["name"]);
    request_.allow_only(names, choice["mode"]);
  }

  OrderedJson read_parts(const Parameter& given) {
    if (!given.is_array()) return given.string();
    Content content;
    for (const Parameter& item : items_of(given)) {
      Parameters part(item);
      const std::string type = part["type"].string();
      if (type == "input_image") {
        content.add_picture(reading_.pictures.add_data_url(part["image_url"]));
      } else if (type.ends_with("text") || type == "refusal") {
        content.add_text(part[type == "refusal" ? type : "text"].string());
      } else {
        part["type"].expected("a text or input_image, as audio and files are not read");
      }
      part.ignore({"detail", "annotations", "logprobs", "parsed", "prompt_cache_breakpoint"});
      reading_.unread.note(part);
    }
    return content.json();
  }

  /// A turn's thought, text and calls are items of their own, and make one message.
  OrderedJson& assistant_message(const std::function<bool(const OrderedJson&)>& has_room) {
    OrderedJson& messages = request_.messages;
    if (messages.empty() || messages.back()["role"] != "assistant" || !has_room(messages.back()))
      messages.push_back({{"role", "assistant"}, {"content", ""}});
    return messages.back();
  }

  static bool has_no_answer(const OrderedJson& message) {
    return reply::is_empty_string(message["content"]) && !message.contains("tool_calls");
  }

  void read_message(Parameters& item) {
    const std::string role = item["role"].equals("developer") ? "system" : item["role"].string();
    if (role != "system" && role != "user" && role != "assistant")
      item["role"].expected("system, developer, user or assistant");
    OrderedJson content = read_parts(item["content"]);
    OrderedJson& messages = request_.messages;
    if (role == "assistant") {
      assistant_message([](const OrderedJson& last) {
        return reply::is_empty_string(last["content"]);
      })["content"] = content;
    } else if (role == "system" && messages.size() == 1 && messages[0]["role"] == role &&
               content.is_string() && messages[0]["content"].is_string()) {
      // Many templates take only one, and `instructions` may have been it.
      messages[0]["content"] =
          messages[0]["content"].get<std::string>() + "\n\n" + content.get<std::string>();
    } else {
      messages.push_back({{"role", role}, {"content", std::move(content)}});
    }
  }

  void read_item(const Parameter& given) {
    Parameters item(given);
    const std::string_view type = item["type"].string_or("message");
    if (type == "message") {
      read_message(item);
    } else if (type == "function_call") {
      assistant_message([](const OrderedJson& /*last*/) { return true; })["tool_calls"].push_back(
          past_call(item["call_id"], item["name"], item["arguments"]));
    } else if (type == "function_call_output") {
      request_.messages.push_back({{"role", "tool"},
                                   {"content", read_parts(item["output"])},
                                   {"tool_call_id", item["call_id"].string()}});
      item.ignore({"name"});
    } else if (type == "reasoning") {
      const Parameter parts = item[item["content"].size() > 0 ? "content" : "summary"];
      if (parts.size() > 0)
        assistant_message(has_no_answer)["reasoning_content"] = read_parts(parts);
      item.ignore({"summary", "encrypted_content"});
    } else {
      item["type"].expected("message, function_call, function_call_output or reasoning");
    }
    item.ignore({"id", "status", "phase", "parsed_arguments"});
    reading_.unread.note(item);
  }

  Reading& reading_;
  Parameters& body_;
  ChatRequest request_;
};

/// What a response repeats of its request.
OrderedJson repeated_settings(Reading& reading, const SamplingOptions& sampling) {
  OrderedJson settings = {{"model", reading.served.name},
                          {"instructions", nullptr},
                          {"max_output_tokens", nullptr},
                          {"metadata", OrderedJson::object()},
                          {"parallel_tool_calls", true},
                          {"reasoning", nullptr},
                          {"text", {{"format", {{"type", "text"}}}}},
                          {"tool_choice", "auto"},
                          {"tools", OrderedJson::array()}};
  for (const auto& [name, value] : settings.items()) {
    if (name != "model" && reading.body[name].present()) value = reading.body[name].json();
  }
  settings.update(
      {{"temperature", sampling.temperature}, {"top_p", sampling.top_p}, {"store", false}});
  return settings;
}

}  // namespace

Exchange read_response(Reading& reading) {
  PreparedChat chat = prepare_chat(reading, ResponseReader(reading).read());
  const Generating& generating = chat.exchange.generating;
  chat.exchange.writer = std::make_unique<ResponseWriter>(
      std::move(chat.parser), generating.streams,
      repeated_settings(reading, generating.like.options.sampling));
  return std::move(chat.exchange);
}

OrderedJson count_response_tokens(Reading& reading) {
  return {{"object", "response.input_tokens"},
          {"input_tokens", count_prompt_tokens(reading, ResponseReader(reading).read())}};
}

}  // namespace bitlens::server
