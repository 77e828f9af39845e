#include "server/openai/response.h"

#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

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

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

Response::Response(Exchange exchange, std::string model_name)
    : exchange_(std::move(exchange)),
      id_(random_id(exchange_.is_chat ? "chatcmpl-" : "cmpl-")),
      model_name_(std::move(model_name)),
      created_(std::time(nullptr)),
      choices_(std::make_shared<OrderedJson>()) {
  for (size_t first = 0; first < exchange_.requests.size(); first += exchange_.choices_per_prompt)
    prompt_tokens_ += std::ssize(exchange_.requests[first].prompt);
}

OrderedJson Response::envelope(OrderedJson choices) const {
  const char* chat_kind = exchange_.streams ? "chat.completion.chunk" : "chat.completion";
  return {{"id", id_},
          {"object", exchange_.is_chat ? chat_kind : "text_completion"},
          {"created", created_},
          {"model", model_name_},
          {"choices", std::move(choices)}};
}

OrderedJson Response::usage() const {
  return {{"prompt_tokens", prompt_tokens_},
          {"completion_tokens", reply_tokens_},
          {"total_tokens", prompt_tokens_ + reply_tokens_},
          {"prompt_tokens_details", {{"cached_tokens", reused_tokens_}}}};
}

std::string Response::add(const Update& update) {
  if (update.token) ++reply_tokens_;
  if (update.stop_reason && update.request % exchange_.choices_per_prompt == 0)
    reused_tokens_ += update.reused_tokens;
  const OrderedJson choice = exchange_.writer->write(update);
  if (!exchange_.streams) join((*choices_)[update.request], choice);
  if (!exchange_.streams || choice.is_null()) return {};
  OrderedJson chunk = envelope(OrderedJson::array({choice}));
  if (exchange_.streams_usage) chunk["usage"] = nullptr;
  return event(dump_json(chunk));
}

std::string Response::finish() {
  for (OrderedJson& choice : *choices_) exchange_.writer->finish_whole(choice);
  OrderedJson last = envelope(exchange_.streams ? OrderedJson::array() : std::move(*choices_));
  last["usage"] = usage();
  if (!exchange_.streams) return dump_json(last);
  return (exchange_.streams_usage ? event(dump_json(last)) : "") + event("[DONE]");
}

}  // namespace bitlens::server
