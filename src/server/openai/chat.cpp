// /v1/chat/completions

#include <nlohmann/json.hpp>

#include "server/openai/exchange.h"
#include "server/openai/messages.h"
#include "server/openai/response.h"
#include "server/openai/tools.h"

namespace bitlens::server {
namespace {

class ChatWriter final : public ChoiceWriter {
 public:
  ChatWriter(Tokenizer tokenizer, const ReplySyntax& syntax, const Exchange& exchange)
      : tokenizer_(std::move(tokenizer)),
        is_scored_(exchange.requests[0].alternatives.has_value()),
        choices_(exchange.requests.size(), Choice{ReplyParser(syntax)}) {}

  OrderedJson write(const Update& update) override {
    Choice& choice = choices_[update.request];
    const OrderedJson delta = write_delta(choice, update);
    OrderedJson scores;
    if (is_scored_) {
      scores = {{"content", OrderedJson::array()}, {"refusal", nullptr}};
      if (update.token && update.stop_reason != StopReason::stop_token)
        scores["content"].push_back(describe_with_alternatives(*update.token));
    }
    if (delta.empty() && !is_scored_ && !update.stop_reason) return nullptr;
    OrderedJson reason = finish_reason(update);
    if (reason == "stop" && choice.calls > 0) reason = "tool_calls";
    return {{"index", update.request},
            {"delta", delta},
            {"logprobs", scores},
            {"finish_reason", reason}};
  }

  void finish_whole(OrderedJson& choice) const override {
    OrderedJson message = std::move(choice["delta"]);
    choice.erase("delta");
    if (message.contains("tool_calls")) {
      for (OrderedJson& call : message["tool_calls"]) call.erase("index");
      if (message["content"].get<std::string>().empty()) message["content"] = nullptr;
    }
    message["refusal"] = nullptr;
    choice["message"] = std::move(message);
  }

 private:
  struct Choice {
    ReplyParser parser;
    bool has_begun = false;
    int64_t calls = 0;
  };

  static OrderedJson write_delta(Choice& choice, const Update& update) {
    OrderedJson delta = OrderedJson::object();
    if (!std::exchange(choice.has_begun, true)) delta = {{"role", "assistant"}, {"content", ""}};
    const ReplyParts parts = choice.parser.push(update.text, update.stop_reason.has_value());
    if (!parts.reasoning.empty()) delta["reasoning_content"] = parts.reasoning;
    if (!parts.content.empty()) delta["content"] = parts.content;
    for (const ToolCall& call : parts.calls) {
      delta["tool_calls"].push_back(
          {{"index", choice.calls++},
           {"id", random_id("call_")},
           {"type", "function"},
           {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
    }
    return delta;
  }

  OrderedJson describe(const ScoredToken& scored) const {
    const std::string piece = tokenizer_.piece(scored.token);
    return {{"token", token_label(tokenizer_, scored.token)},
            {"logprob", scored.logprob},
            {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
  }

  OrderedJson describe_with_alternatives(const ScoredToken& scored) const {
    OrderedJson entry = describe(scored);
    OrderedJson& likeliest = entry["top_logprobs"] = OrderedJson::array();
    for (const ScoredToken& other : scored.alternatives) likeliest.push_back(describe(other));
    return entry;
  }

  Tokenizer tokenizer_;
  bool is_scored_;
  std::vector<Choice> choices_;
};

/// The parameters of OpenAI's that do not change a reply.
void ignore_hints(Parameters& body) {
  body.ignore({"metadata", "prediction", "prompt_cache_key", "prompt_cache_options",
               "prompt_cache_retention", "safety_identifier", "service_tier"});
  if (body["store"].boolean_or(false)) body["store"].refuse("replies are not stored");
  for (const Parameter& modality : items_of(body["modalities"])) {
    if (modality.string() != "text") modality.expected("\"text\", as only text is written");
  }
}

OrderedJson template_variables(const ServedModel& served, const ToolUse& tools, Parameters& body,
                               Pictures& pictures) {
  const Parameter messages = body["messages"];
  if (!served.chat_template) {
    messages.refuse(
        "this model has no chat template; use /v1/completions, or serve it with --chat-template");
  }
  OrderedJson variables = {{"messages", read_messages(messages, pictures)},
                           {"tools", tools.shown.json()},
                           {"add_generation_prompt", true}};
  for (const auto& [name, value] : body["chat_template_kwargs"].members()) {
    if (variables.contains(name)) value.refuse("the server sets this variable");
    variables[name] = value.json();
  }
  return variables;
}

/// How much of `prompt` would stay in the next turn, and with another last message.
std::vector<int64_t> message_boundaries(const ServedModel& served, const OrderedJson& variables,
                                        const Pictures& pictures, std::span<const Token> prompt) {
  OrderedJson continued = variables;
  for (const char* role : {"assistant", "user"})
    continued["messages"].push_back({{"role", role}, {"content", "."}});
  OrderedJson edited = variables;
  OrderedJson& last = edited["messages"].back()["content"];
  if (last.is_array()) {  // Its pictures stay, as another question about them is likely.
    for (OrderedJson& part : last) {
      if (part.contains("text")) part["text"] = ".";
    }
  } else {
    last = ".";
  }

  std::vector<int64_t> boundaries;
  for (const OrderedJson* other : {&continued, &edited}) {
    try {
      boundaries.push_back(shared_length(served.model.tokenizer(), prompt,
                                         pictures.render(*served.chat_template, *other)));
    } catch (const Error&) {
      continue;  // No client can send what the template refuses.
    }
  }
  return boundaries;
}

ReplySyntax syntax_after(std::string_view prompt, const ServedModel& served, const ToolUse& tools) {
  prompt = prompt.substr(0, prompt.find_last_not_of(" \n") + 1);
  ReplySyntax syntax{.may_think = served.can_think && !prompt.ends_with(kThoughtEnd),
                     .starts_thinking = prompt.ends_with(kThoughtStart)};
  if (!tools.callable.empty()) syntax.call_style = served.call_style;
  for (const Tool& tool : tools.callable) syntax.tools.insert(tool.name);
  return syntax;
}

}  // namespace

Exchange read_chat(const ServedModel& served, int64_t context, Parameters& body) {
  Request like = read_common_options(served, body);
  like.options.starts_text = true;
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    if (body[key].present()) like.options.max_tokens = body[key].integer(0, INT32_MAX);
  }
  const int64_t alternatives = body["top_logprobs"].integer(0, kMostAlternatives, 0);
  if (body["logprobs"].boolean_or(false)) like.alternatives = alternatives;
  if (alternatives > 0 && !like.alternatives) body["top_logprobs"].refuse("it needs logprobs");
  ignore_hints(body);

  const ToolUse tools = ToolUse::read(served, body);
  Pictures pictures(served.model, context);
  const OrderedJson variables = template_variables(served, tools, body, pictures);
  const std::string prompt =
      body["messages"].blame([&] { return pictures.render(*served.chat_template, variables); });
  const ReplySyntax syntax = syntax_after(prompt, served, tools);
  const std::vector<Token> tokens = encode_prompt(served.model.tokenizer(), prompt);
  check_prompt_size(body["messages"], tokens.size(), context);
  if (!served.model.info().can_rewind)
    like.options.boundaries = message_boundaries(served, variables, pictures, tokens);
  like.options.tiles = body["messages"].blame([&] { return pictures.place(tokens); });
  like.options.grammar = reply_grammar(tools, body["response_format"], syntax);

  Exchange exchange = list_requests(like, {tokens}, body);
  exchange.is_chat = true;
  exchange.writer = std::make_unique<ChatWriter>(served.model.tokenizer(), syntax, exchange);
  return exchange;
}

}  // namespace bitlens::server
