#pragma once

#include <nlohmann/json.hpp>

#include "server/requests/exchange.h"

namespace bitlens::server {

/// A message's content, as its parts are read.
class Content {
 public:
  void add_text(const std::string& text) { parts_.push_back({{"type", "text"}, {"text", text}}); }
  void add_picture(OrderedJson part);

  bool empty() const { return parts_.empty(); }
  bool has_pictures() const { return has_pictures_; }

  /// As templates expect it: one string, unless there are pictures.
  OrderedJson json() const;

 private:
  OrderedJson parts_;
  bool has_pictures_ = false;
};

/// A conversation to be continued, in whichever API it came.
struct ChatRequest {
  /// Reads the options that the APIs share. Errors in the prompt are laid at `messages_parameter`.
  ChatRequest(Reading& reading, std::string_view messages_parameter);

  /// Shows the model a tool, which it may call.
  void add_tool(const Parameter& name, const Parameter& description, const Parameter& parameters,
                const Parameter& strict);

  /// Each narrows the tools that may be called, and throws if it names one that is not there.
  void require_any_tool(const Parameter& choice);
  void require_tool(const Parameter& name);
  void allow_only(const std::vector<Parameter>& names, const Parameter& mode);

  /// Reads "none", "auto" or "required".
  void choose_tools_by_word(const Parameter& choice);

  void set_reasoning_effort(const Parameter& effort);

  Generating generating;
  Parameter source;
  /// As OpenAI has them, but with arguments as objects and thoughts in `reasoning_content`.
  OrderedJson messages = OrderedJson::array();
  OrderedJson tools = OrderedJson::array();
  OrderedJson variables = OrderedJson::object();  ///< Further ones for the template.
  reply::Expectation expectation;
  bool continues = false;  ///< The reply goes on from the last message, which is the assistant's.
};

/// A past call, for `tool_calls`. Arguments that the model wrote wrongly stay a string.
OrderedJson past_call(const Parameter& id, const Parameter& name, const Parameter& arguments);

/// The schema of any JSON object, which errors are to call `path`.
Parameter any_object_schema(const std::string& path);

struct PreparedChat {
  Exchange exchange;  ///< Still without its writer.
  reply::ReplyParser parser;
};

/// Refuses what has not been read, and makes the prompt and the grammar.
PreparedChat prepare_chat(Reading& reading, ChatRequest request);

/// Likewise, but only for the prompt's tokens, which need not fit the context.
int64_t count_prompt_tokens(Reading& reading, ChatRequest request);

}  // namespace bitlens::server
