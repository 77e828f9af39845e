// /v1/chat/completions

#include "server/openai/choices.h"
#include "server/openai/messages.h"
#include "server/openai/tools.h"
#include "server/requests/options.h"
#include "server/requests/prompts.h"
#include "server/routes.h"

namespace bitlens::server {
namespace {

class ChatWriter final : public ChoicesWriter {
 public:
  ChatWriter(Envelope envelope, Tokenizer tokenizer, const PreparedChat& chat, bool has_functions)
      : ChoicesWriter(std::move(envelope)),
        tokenizer_(std::move(tokenizer)),
        is_scored_(chat.exchange.requests[0].alternatives.has_value()),
        has_functions_(has_functions),
        choices_(chat.exchange.requests.size(), Choice{chat.parser}) {}

 protected:
  OrderedJson write(const Update& update, bool is_needed) override {
    Choice& choice = choices_[update.request];
    const OrderedJson delta = write_delta(choice, update);
    OrderedJson scores;
    if (is_scored_) {
      scores = {{"content", OrderedJson::array()}, {"refusal", nullptr}};
      if (update.token && update.stop_reason != StopReason::stop_token)
        scores["content"].push_back(describe_with_alternatives(*update.token));
    }
    if (delta.empty() && !is_scored_ && !is_needed && !update.stop_reason) return nullptr;
    OrderedJson reason = finish_reason(update);
    if (reason == "stop" && choice.parser.has_called())
      reason = has_functions_ ? "function_call" : "tool_calls";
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
    }
    const bool has_called = message.contains("tool_calls") || message.contains("function_call");
    if (has_called && reply::is_empty_string(message["content"])) message["content"] = nullptr;
    message["refusal"] = nullptr;
    choice["message"] = std::move(message);
  }

 private:
  struct Choice {
    reply::ReplyParser parser;
    bool has_begun = false;
    int64_t calls = 0;
  };

  OrderedJson write_delta(Choice& choice, const Update& update) const {
    using Kind = reply::Part::Kind;
    OrderedJson delta = OrderedJson::object();
    if (!std::exchange(choice.has_begun, true)) delta = {{"role", "assistant"}, {"content", ""}};
    OrderedJson calls;
    for (const auto& [kind, text] :
         choice.parser.push(update.text, reply::ending_of(update.stop_reason))) {
      if (kind == Kind::call) {
        calls.push_back({{"index", choice.calls++},
                         {"id", random_id("call_")},
                         {"type", "function"},
                         {"function", {{"name", text}, {"arguments", ""}}}});
      } else if (kind == Kind::arguments) {
        if (calls.empty()) calls.push_back({{"index", choice.calls - 1}});
        calls.back()["function"]["arguments"] = text;
      } else {
        const char* key = kind == Kind::thought ? "reasoning_content" : "content";
        delta[key] = delta.value(key, "") + text;
      }
    }
    if (!calls.empty() && has_functions_) delta["function_call"] = calls[0]["function"];
    if (!calls.empty() && !has_functions_) delta["tool_calls"] = std::move(calls);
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
  bool has_functions_;  ///< The request had `functions`, and not `tools`.
  std::vector<Choice> choices_;
};

/// Those that only a chat has.
void accept_chat_hints(Parameters& body) {
  body.ignore({"prediction", "verbosity"});
  if (const Parameter format = body["reasoning_format"];
      format.present() && !format.equals("auto") && !format.equals("deepseek"))
    format.expected("auto or deepseek, as thoughts always stand apart");
  for (const Parameter& modality : items_of(body["modalities"])) {
    if (modality.string() != "text") modality.expected("\"text\", as only text is written");
  }
}

}  // namespace

Exchange read_chat_completion(Reading& reading) {
  Parameters& body = reading.body;
  ChatRequest request(reading, "messages");
  Request& like = request.generating.like;
  const ChoiceExtras extras = read_choice_options(reading, request.generating);
  like.options.max_tokens =
      read_max_tokens(any_spelling(body, {"max_completion_tokens", "max_tokens", "n_predict"}));
  const int64_t alternatives = body["top_logprobs"].integer(0, kMostAlternatives, 0);
  if (body["logprobs"].boolean_or(false)) like.alternatives = alternatives;
  if (alternatives > 0 && !like.alternatives) body["top_logprobs"].refuse("it needs logprobs");
  accept_chat_hints(body);
  request.set_reasoning_effort(body["reasoning_effort"]);
  const bool has_functions = read_tools(reading, request);
  request.expectation.schema = read_response_schema(reading);
  read_messages(reading, request);

  const bool streams = request.generating.streams;
  PreparedChat chat = prepare_chat(reading, std::move(request));
  chat.exchange.writer = std::make_unique<ChatWriter>(
      ChoicesWriter::Envelope{random_id("chatcmpl-"),
                              streams ? "chat.completion.chunk" : "chat.completion",
                              reading.served.name, streams, extras},
      reading.model.tokenizer(), chat, has_functions);
  return std::move(chat.exchange);
}

}  // namespace bitlens::server
