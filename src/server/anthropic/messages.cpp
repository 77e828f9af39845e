// /v1/messages

#include "server/anthropic/message_writer.h"
#include "server/requests/chat_request.h"
#include "server/requests/options.h"
#include "server/routes.h"

namespace bitlens::server {
namespace {

class MessageReader {
 public:
  explicit MessageReader(Reading& reading)
      : reading_(reading), body_(reading.body), request_(reading, "messages") {}

  ChatRequest read() && {
    body_.ignore(
        {"inference_geo", "speed", "context_management", "user_profile_id", "workspace_id"});
    // On this refusal, Anthropic's clients send the whole conversation again.
    if (body_["thread"]["type"].equals("continue"))
      throw ApiError(404, "thread: conversations are not stored", "thread", "thread_not_found");
    request_.generating.like.options.max_tokens = read_max_tokens(body_["max_tokens"]);
    request_.generating.stops = read_stops(body_["stop_sequences"]);
    read_settings();
    read_tools();
    if (const Parameter system = body_["system"]; system.size() > 0)
      request_.messages.push_back({{"role", "system"}, {"content", read_plain(system)}});
    if (request_.source.size() == 0) request_.source.expected("at least one message");
    for (const Parameter& message : items_of(request_.source)) read_turn(message);
    const OrderedJson& last = request_.messages.back();
    request_.continues = last["role"] == "assistant" && !last.contains("tool_calls");
    return std::move(request_);
  }

 private:
  void read_settings() {
    Parameters output(body_["output_config"]);
    request_.set_reasoning_effort(output["effort"]);
    Parameters format(output["format"].present() ? output["format"] : body_["output_format"]);
    if (format.object().present()) {
      if (!format["type"].equals("json_schema")) format["type"].expected("json_schema");
      request_.expectation.schema = format["schema"];
      if (!format["schema"].present()) format["schema"].expected("a schema");
    }
    Parameters thinking(body_["thinking"]);
    if (const Parameter type = thinking["type"]; thinking.object().present()) {
      if (!type.equals("enabled") && !type.equals("adaptive") && !type.equals("disabled"))
        type.expected("enabled, adaptive or disabled");
      reply::set_thinking(!type.equals("disabled"), request_.variables);
    }
    thinking.ignore({"budget_tokens", "display"});  // The API requires a budget, as a mere target.
    for (const Parameters* object : {&output, &format, &thinking}) reading_.unread.note(*object);
  }

  void read_tools() {
    for (const Parameter& listed : items_of(body_["tools"])) {
      Parameters tool(listed);
      if (tool["type"].string_or("custom") != "custom")
        tool["type"].expected("\"custom\", as no tool is built in");
      request_.add_tool(tool["name"], tool["description"], tool["input_schema"], tool["strict"]);
      tool.ignore({"cache_control", "eager_input_streaming"});
      reading_.unread.note(tool);
    }
    Parameters choice(body_["tool_choice"]);
    request_.expectation.may_call_several = !choice["disable_parallel_tool_use"].boolean_or(false);
    const std::string_view type = choice["type"].string_or("auto");
    if (type == "any") {
      request_.require_any_tool(choice.object());
    } else if (type == "tool") {
      request_.require_tool(choice["name"]);
    } else if (type == "none") {
      request_.expectation.tools.clear();
    } else if (type != "auto") {
      choice["type"].expected("auto, any, tool or none");
    }
    reading_.unread.note(choice);
  }

  /// Adds a block of text or a picture, and returns whether it is one.
  bool read_plain_block(Parameters& block, Content& content) {
    block.ignore({"cache_control", "citations", "parsed_output"});
    if (block["type"].equals("text")) {
      content.add_text(block["text"].string());
      return true;
    }
    if (!block["type"].equals("image")) return false;
    const Parameter source = block["source"];
    content.add_picture(source["type"].equals("base64")
                            ? reading_.pictures.add_base64(source["data"])
                            : reading_.pictures.add_data_url(source["url"]));
    return true;
  }

  OrderedJson read_plain(const Parameter& given) {
    if (given.is_string()) return given.string();
    Content content;
    for (const Parameter& item : items_of(given)) {
      Parameters block(item);
      if (!read_plain_block(block, content)) block["type"].expected("text or image");
      reading_.unread.note(block);
    }
    return content.json();
  }

  void read_result(Parameters& block) {
    OrderedJson content = read_plain(block["content"]);
    if (block["is_error"].boolean_or(false) && content.is_string())
      content = "Error: " + content.get<std::string>();
    request_.messages.push_back(
        {{"role", "tool"}, {"content", content}, {"tool_call_id", block["tool_use_id"].string()}});
  }

  /// The results in a user's turn become messages before it.
  void read_turn(const Parameter& given) {
    Parameters fields(given);
    const std::string role = fields["role"].string();
    if (role != "user" && role != "assistant" && role != "system")
      fields["role"].expected("user or assistant");
    const Parameter blocks = fields["content"];
    reading_.unread.note(fields);
    OrderedJson message = {{"role", role}, {"content", ""}};
    Content content;
    if (!blocks.is_array()) content.add_text(blocks.string());
    const size_t earlier = request_.messages.size();
    for (const Parameter& item : blocks.is_array() ? items_of(blocks) : std::vector<Parameter>()) {
      Parameters block(item);
      const std::string type = block["type"].string();
      if (type == "tool_result" && role == "user") {
        if (content.has_pictures()) item.refuse("results must come before pictures");
        read_result(block);
      } else if (type == "tool_use" && role == "assistant") {
        message["tool_calls"].push_back(past_call(block["id"], block["name"], block["input"]));
      } else if (type == "thinking") {
        message["reasoning_content"] =
            message.value("reasoning_content", "") + block["thinking"].string();
      } else if (type != "redacted_thinking" && !read_plain_block(block, content)) {
        block["type"].expected(
            "text, image, thinking, an assistant's tool_use or a user's tool_result");
      }
      block.ignore({"cache_control", "signature", "data", "caller"});
      reading_.unread.note(block);
    }
    message["content"] = content.json();
    if (!content.empty() || request_.messages.size() == earlier)
      request_.messages.push_back(std::move(message));
  }

  Reading& reading_;
  Parameters& body_;
  ChatRequest request_;
};

}  // namespace

Exchange read_anthropic_message(Reading& reading) {
  PreparedChat chat = prepare_chat(reading, MessageReader(reading).read());
  chat.exchange.writer = std::make_unique<MessageWriter>(
      std::move(chat.parser), chat.exchange.generating.streams, reading.served.name);
  return std::move(chat.exchange);
}

OrderedJson count_anthropic_tokens(Reading& reading) {
  return {{"input_tokens", count_prompt_tokens(reading, MessageReader(reading).read())}};
}

}  // namespace bitlens::server
