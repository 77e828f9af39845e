#include "server/requests/chat_request.h"

#include <algorithm>

#include "base/error.h"
#include "server/requests/options.h"
#include "server/requests/prompts.h"

namespace bitlens::server {
namespace {

/// Renders one request's conversation, and others like it.
class Prompter {
 public:
  Prompter(Reading& reading, ChatRequest& request) : reading_(reading), request_(request) {
    const Parameter kwargs = reading.body["chat_template_kwargs"];
    reading.finish();
    const std::optional<reply::ChatFormat>& format = reading.served.format;
    if (!format) {
      request.source.refuse(
          "this model has no chat template; use /v1/completions, or serve it with --chat-template");
    }
    if (request.messages.empty()) request.source.expected("at least one message");
    const bool has_tools = !request.expectation.tools.empty();
    if (has_tools && !format->can_call())
      reading.body["tools"].refuse("this model's template shows no reply in which to call one");

    for (const auto& [name, value] : reading.served.template_variables.members())
      variables_[name] = value.json();
    variables_.update(request.variables);
    const OrderedJson own = {{"messages", std::move(request.messages)},
                             {"tools", has_tools ? std::move(request.tools) : nullptr},
                             {"add_generation_prompt", !request.continues}};
    for (const auto& [name, value] : kwargs.members()) {
      if (own.contains(name)) value.refuse("the server sets this variable");
      variables_[name] = value.json();
    }
    variables_.update(own);
  }

  std::string prompt() {
    return request_.source.blame(
        [&] { return request_.continues ? continued_prompt() : render(variables_); });
  }

  /// How much of `prompt` would stay in the next turn, and with another last message.
  std::vector<int64_t> boundaries(std::span<const Token> prompt) const {
    OrderedJson continued = variables_;
    for (const char* role : {"assistant", "user"})
      continued["messages"].push_back({{"role", role}, {"content", "."}});
    OrderedJson edited = variables_;
    OrderedJson& last = edited["messages"].back()["content"];
    if (last.is_array()) {  // Its pictures stay, as another question about them is likely.
      for (OrderedJson& part : last) {
        if (part.contains("text")) part["text"] = ".";
      }
    } else {
      last = ".";
    }

    std::vector<int64_t> lengths;
    for (const OrderedJson* other : {&continued, &edited}) {
      try {
        lengths.push_back(shared_length(reading_.model.tokenizer(), prompt, render(*other)));
      } catch (const Error&) {
        continue;  // No client can send what the template refuses.
      }
    }
    return lengths;
  }

 private:
  std::string render(const OrderedJson& variables) const {
    const reply::ChatFormat& format = *reading_.served.format;
    return reading_.pictures.render(format.chat_template(), format.adapt(variables));
  }

  /// The prompt up to the end of the last message's text, where a mark is put to find it.
  std::string continued_prompt() {
    OrderedJson marked = variables_;
    OrderedJson& last = marked["messages"].back();
    if (last["role"] != "assistant" || !last["content"].is_string() || last.contains("tool_calls"))
      fail("only a last message of the assistant's, with text and no calls, can be continued");
    request_.expectation.continued = last["content"].get<std::string>();
    const std::string mark = random_id("mark");
    last["content"] = *request_.expectation.continued + mark;
    const std::string text = render(marked);
    if (text.find(mark) == std::string::npos) fail("the template leaves out the last message");
    return text.substr(0, text.find(mark));
  }

  Reading& reading_;
  ChatRequest& request_;
  OrderedJson variables_ = OrderedJson::object();
};

}  // namespace

void Content::add_picture(OrderedJson part) {
  parts_.push_back(std::move(part));
  has_pictures_ = true;
}

OrderedJson Content::json() const {
  if (has_pictures_) return parts_;
  std::string text;
  for (const OrderedJson& part : parts_)
    text.append(text.empty() ? "" : "\n").append(part["text"].get<std::string>());
  return text;
}

ChatRequest::ChatRequest(Reading& reading, std::string_view messages_parameter)
    : generating(read_generating(reading)), source(reading.body[messages_parameter]) {}

void ChatRequest::add_tool(const Parameter& name, const Parameter& description,
                           const Parameter& parameters, const Parameter& strict) {
  constexpr size_t kMostTools = 128;  // As at OpenAI.
  constexpr size_t kLongestName = 200;
  if (tools.size() == kMostTools) throw JsonError("tools", "expected at most 128 tools");
  if (name.string().empty() || name.string().size() > kLongestName)
    name.expected(fmt::format("1 to {} bytes", kLongestName));
  if (parameters.present() && !parameters.is_object()) parameters.expected("a schema");
  OrderedJson function = {{"name", name.string()}};
  if (description.present()) function["description"] = description.string();
  if (parameters.present()) function["parameters"] = parameters.json();
  tools.push_back({{"type", "function"}, {"function", std::move(function)}});
  expectation.tools.push_back({name.string(), parameters, strict.boolean_or(false)});
}

void ChatRequest::require_any_tool(const Parameter& choice) {
  if (expectation.tools.empty()) choice.refuse("there is no such tool in tools");
  expectation.must_call = true;
}

void ChatRequest::require_tool(const Parameter& name) {
  std::erase_if(expectation.tools,
                [&](const reply::Tool& tool) { return tool.name != name.string(); });
  require_any_tool(name.named("tool_choice"));
  expectation.may_call_several = false;
}

void ChatRequest::allow_only(const std::vector<Parameter>& names, const Parameter& mode) {
  if (!mode.equals("auto") && !mode.equals("required")) mode.expected("auto or required");
  for (const Parameter& name : names) {
    if (expectation.find(name.string()) == nullptr) name.refuse("there is no such tool in tools");
  }
  std::erase_if(expectation.tools, [&](const reply::Tool& tool) {
    return std::ranges::none_of(names,
                                [&](const Parameter& name) { return name.equals(tool.name); });
  });
  expectation.holds_calls = true;  // The model is shown tools that it may not call.
  if (mode.equals("required")) require_any_tool(mode);
}

void ChatRequest::choose_tools_by_word(const Parameter& choice) {
  if (choice.equals("none")) {
    expectation.tools.clear();
  } else if (choice.equals("required")) {
    require_any_tool(choice);
  } else if (choice.present() && !choice.equals("auto")) {
    choice.expected("none, auto, required, a function or allowed_tools");
  }
}

void ChatRequest::set_reasoning_effort(const Parameter& effort) {
  if (effort.present()) reply::set_reasoning_effort(effort.string(), variables);
}

OrderedJson past_call(const Parameter& id, const Parameter& name, const Parameter& arguments) {
  OrderedJson parsed = arguments.is_object() ? arguments.json() : OrderedJson(arguments.string());
  try {
    if (parsed.is_string())
      parsed = parse_ordered_json(reply::is_empty_string(parsed) ? "{}" : arguments.string());
  } catch (const Error&) {
    parsed = arguments.string();
  }
  OrderedJson call = {{"type", "function"},
                      {"function", {{"name", name.string()}, {"arguments", parsed}}}};
  if (id.present()) call["id"] = id.string();
  return call;
}

Parameter any_object_schema(const std::string& path) {
  return Parameter::parse(R"({"type": "object"})").named(path);
}

PreparedChat prepare_chat(Reading& reading, ChatRequest request) {
  Prompter prompter(reading, request);
  const std::string prompt = prompter.prompt();
  const Tokenizer& tokenizer = reading.model.tokenizer();
  check_text_size(request.source, prompt, tokenizer, reading.context);
  const std::vector<Token> tokens = encode_prompt(tokenizer, prompt);
  check_prompt_size(request.source, tokens.size(), reading.context);

  Generating& generating = request.generating;
  GenerateOptions& options = generating.like.options;
  if (!reading.model.info().can_rewind) options.boundaries = prompter.boundaries(tokens);
  options.tiles = request.source.blame([&] { return reading.pictures.place(tokens); });
  request.expectation.is_continued_in_prompt = request.expectation.continued.has_value();
  if (!generating.reply_start.empty())
    request.expectation.continued =
        request.expectation.continued.value_or("") + tokenizer.decode(generating.reply_start, true);
  request.expectation.stops = generating.stops;
  request.expectation.streams_calls = generating.streams;
  reply::ReplyParser parser =
      reading.served.format->prepare(prompt, std::move(request.expectation), options);
  return {list_requests(reading, std::move(generating), {tokens}), std::move(parser)};
}

int64_t count_prompt_tokens(Reading& reading, ChatRequest request) {
  const std::string prompt = Prompter(reading, request).prompt();
  check_text_size(request.source, prompt, reading.model.tokenizer(), kMostTokenized);
  return std::ssize(encode_prompt(reading.model.tokenizer(), prompt));
}

}  // namespace bitlens::server
