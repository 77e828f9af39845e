#include "server/openai/exchange.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text/utf8.h"
#include "server/openai/api_error.h"

namespace bitlens::server {
namespace {

constexpr size_t kMostStops = 64;
constexpr size_t kLongestStop = 1024;

LogitBias read_logit_bias(const Parameter& biases, int64_t vocabulary) {
  LogitBias found;
  for (const auto& [key, bias] : biases.members()) {
    Token token = 0;
    const auto [end, problem] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (problem != std::errc() || *end != '\0' || token < 0 || token >= vocabulary)
      biases.refuse(fmt::format("expected token ids below {}, found \"{}\"", vocabulary, key));
    found[token] = static_cast<float>(bias.number(-100, 100));
  }
  return found;
}

SamplingOptions read_sampling(Parameters& body) {
  SamplingOptions sampling{.repetition_penalty = body["repetition_penalty"].number(0.01, 100, 1),
                           .temperature = body["temperature"].number(0, 2, 1),
                           .top_k = std::max<int64_t>(body["top_k"].integer(-1, INT32_MAX, 0), 0),
                           .top_p = body["top_p"].number(0, 1, 1),
                           .min_p = body["min_p"].number(0, 1, 0),
                           .presence_penalty = body["presence_penalty"].number(-2, 2, 0),
                           .frequency_penalty = body["frequency_penalty"].number(-2, 2, 0)};
  if (const Parameter seed = body["seed"]; seed.present()) {
    sampling.seed = seed.json().is_number_unsigned() ? seed.json().get<uint64_t>()
                                                     : seed.integer(INT64_MIN, INT64_MAX);
  }
  return sampling;
}

std::vector<std::string> read_stops(const Parameter& stop) {
  std::vector<std::string> texts;
  for (const Parameter& item : stop.is_string() ? std::vector{stop} : items_of(stop)) {
    texts.push_back(item.string());
    if (texts.back().empty() || texts.back().size() > kLongestStop)
      item.expected(fmt::format("1 to {} bytes", kLongestStop));
  }
  if (texts.size() > kMostStops) stop.expected(fmt::format("at most {} strings", kMostStops));
  return texts;
}

/// A vector's name, or an object of names and scales.
std::shared_ptr<const Steering> read_steering(const ServedModel& served, const Parameter& asked) {
  Steering sum;
  const auto add = [&](const std::string& name, double scale) {
    if (!served.steering.contains(name)) {
      std::vector<std::string> names;
      names.reserve(served.steering.size());
      for (const auto& entry : served.steering) names.push_back(entry.first);
      asked.refuse(fmt::format("no vector is named \"{}\"; the server has [{}]", name,
                               fmt::join(names, ", ")));
    }
    sum.add(served.steering.at(name), static_cast<float>(scale));
  };
  if (asked.is_string()) {
    add(asked.string(), 1);
  } else {
    for (const auto& [name, scale] : asked.members()) add(name, scale.number(-1e6, 1e6));
  }
  return sum.directions.empty() ? nullptr : std::make_shared<const Steering>(std::move(sum));
}

/// The adapter that `lora` names, or else `model`. With a `lora` of false, there is none.
std::optional<Adapter> read_adapter_choice(const ServedModel& served, Parameters& body) {
  const Parameter asked = body["lora"];
  if (asked.json() == false) return Adapter();
  const Parameter named = asked.present() ? asked : body["model"];
  const auto found =
      named.is_string() ? served.adapters.find(named.string()) : served.adapters.end();
  if (found != served.adapters.end()) return found->second;
  // Without adapters any name will do, but a misspelt adapter must not get the base model.
  if (!asked.present() &&
      (served.adapters.empty() || !named.present() || named.equals(served.name)))
    return std::nullopt;
  std::vector<std::string> names;
  names.reserve(served.adapters.size());
  for (const auto& entry : served.adapters) names.push_back(entry.first);
  named.expected(fmt::format("{}, or one of the adapters [{}]",
                             asked.present() ? "false" : served.name, fmt::join(names, ", ")));
}

}  // namespace

Request read_common_options(const ServedModel& served, Parameters& body) {
  body.ignore({"model", "user"});
  Request request;
  request.options.sampling = read_sampling(body);
  request.options.logit_bias = read_logit_bias(body["logit_bias"], served.model.tokenizer().size());
  request.options.stop_texts = read_stops(body["stop"]);
  if (body["ignore_eos"].boolean_or(false)) request.options.stop_tokens.emplace();
  request.steering = read_steering(served, body["steering"]);
  request.adapter = read_adapter_choice(served, body);
  return request;
}

std::optional<OrderedJson> read_response_schema(const Parameter& format) {
  if (!format.present()) return std::nullopt;
  Parameters fields(format);
  const std::string type = fields["type"].string();
  std::optional<OrderedJson> schema;
  if (type == "json_object") {
    schema = OrderedJson{{"type", "object"}};
  } else if (type == "json_schema") {
    Parameters described(fields["json_schema"]);
    if (!described["schema"].present()) described["schema"].expected("a schema");
    schema = described["schema"].json();
    described.ignore({"name", "description", "strict"});  // It is always strict.
    refuse_unread(described);
  } else if (type != "text") {
    fields["type"].expected("text, json_object or json_schema");
  }
  refuse_unread(fields);
  return schema;
}

Exchange list_requests(const Request& like, const std::vector<std::vector<Token>>& prompts,
                       Parameters& body) {
  constexpr size_t kMostReplies = 1024;
  Exchange exchange{.choices_per_prompt = body["n"].integer(1, kMostChoices, 1),
                    .streams = body["stream"].boolean_or(false)};
  Parameters streaming(body["stream_options"]);
  exchange.streams_usage = streaming["include_usage"].boolean_or(false);
  streaming.ignore({"include_obfuscation"});
  refuse_unread(streaming);
  if (prompts.size() * exchange.choices_per_prompt > kMostReplies)
    body["prompt"].refuse(fmt::format("expected at most {} choices in all", kMostReplies));

  for (const std::vector<Token>& prompt : prompts) {
    for (int64_t choice = 0; choice < exchange.choices_per_prompt; ++choice) {
      Request& request = exchange.requests.emplace_back(like);
      request.prompt = prompt;
      if (std::optional<uint64_t>& seed = request.options.sampling.seed) *seed += choice;
    }
  }
  return exchange;
}

void check_prompt_size(const Parameter& prompt, size_t tokens, int64_t context) {
  if (tokens == 0) prompt.refuse("the prompt is empty");
  if (static_cast<int64_t>(tokens) <= context) return;
  throw ApiError(400,
                 fmt::format("the prompt has {} tokens, but the context holds {}", tokens, context),
                 prompt.path(), "context_length_exceeded");
}

std::string token_label(const Tokenizer& tokenizer, Token token) {
  std::string bytes = tokenizer.piece(token);
  if (valid_utf8_size(bytes) == bytes.size()) return bytes;
  std::string label = "bytes:";
  for (const unsigned char byte : bytes) label += fmt::format("\\x{:02x}", byte);
  return label;
}

OrderedJson finish_reason(const Update& update) {
  if (!update.stop_reason) return nullptr;
  const bool is_whole =
      update.stop_reason == StopReason::stop_token || update.stop_reason == StopReason::stop_text;
  return is_whole ? "stop" : "length";
}

}  // namespace bitlens::server
