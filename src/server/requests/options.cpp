#include "server/requests/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "server/requests/internals.h"
#include "server/requests/prompts.h"

namespace bitlens::server {
namespace {

template <class Value>
std::string names_in(const std::map<std::string, Value>& named) {
  std::vector<std::string_view> names;
  names.reserve(named.size());
  for (const auto& entry : named) names.push_back(entry.first);
  return fmt::format("[{}]", fmt::join(names, ", "));
}

/// OpenAI's object, or llama.cpp's list of pairs, in which false rules a token out.
LogitBias read_logit_bias(const Parameter& biases, int64_t vocabulary) {
  LogitBias found;
  const auto add = [&](int64_t token, const Parameter& bias) {
    found[static_cast<Token>(token)] =
        bias.json() == false ? -INFINITY : static_cast<float>(bias.number(-100, 100));
  };
  if (biases.is_array()) {
    for (const Parameter& pair : items_of(biases)) {
      if (!pair.is_array() || pair.size() != 2) pair.expected("[token id, bias]");
      add(pair.element(0).integer(0, vocabulary - 1), pair.element(1));
    }
    return found;
  }
  for (const auto& [key, bias] : biases.members()) {
    Token token = 0;
    const auto [end, problem] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (problem != std::errc() || *end != '\0' || token < 0 || token >= vocabulary)
      biases.refuse(fmt::format("expected token ids below {}, found \"{}\"", vocabulary, key));
    add(token, bias);
  }
  return found;
}

SamplingOptions read_sampling(Parameters& body, SamplingOptions sampling, int64_t context) {
  const auto update = [&](double& value, const Parameter& given, double least, double most) {
    if (given.present()) value = given.number(least, most);
  };
  update(sampling.repetition_penalty, any_spelling(body, {"repetition_penalty", "repeat_penalty"}),
         0.01, 100);
  update(sampling.temperature, body["temperature"], 0, 2);
  update(sampling.top_p, body["top_p"], 0, 1);
  update(sampling.min_p, body["min_p"], 0, 1);
  update(sampling.presence_penalty, body["presence_penalty"], -2, 2);
  update(sampling.frequency_penalty, body["frequency_penalty"], -2, 2);
  sampling.top_k = std::max<int64_t>(body["top_k"].integer(-1, INT32_MAX, sampling.top_k), 0);
  const int64_t window = body["repeat_last_n"].integer(-1, INT32_MAX, sampling.repetition_window);
  sampling.repetition_window = window < 0 ? context : window;
  if (const Parameter seed = body["seed"]; seed.present() && dump_json(seed.json()) != "-1") {
    sampling.seed = seed.json().is_number_unsigned() ? seed.json().get<uint64_t>()
                                                     : seed.integer(INT64_MIN, INT64_MAX);
  }
  return sampling;
}

/// Accepts what cannot change a reply: hints, and llama.cpp's samplers while they are off.
void accept_hints(Parameters& body) {
  body.ignore({"model",
               "user",
               "metadata",
               "store",
               "service_tier",
               "safety_identifier",
               "prompt_cache_key",
               "prompt_cache_options",
               "prompt_cache_retention",
               "cache_control",
               "cache_prompt",
               "id_slot",
               "slot_id",
               "n_keep",
               "timings_per_token",
               "return_progress",
               "keep_alive",
               "priority",
               "mirostat_tau",
               "mirostat_eta",
               "dynatemp_exponent",
               "xtc_threshold",
               "dry_base",
               "dry_allowed_length",
               "dry_penalty_last_n",
               "dry_sequence_breakers"});
  constexpr std::pair<std::string_view, int> kSamplersOff[] = {
      {"typical_p", 1},      {"typ_p", 1},          {"tfs_z", 1},           {"mirostat", 0},
      {"dynatemp_range", 0}, {"dry_multiplier", 0}, {"xtc_probability", 0}, {"top_n_sigma", -1},
      {"min_keep", 0},       {"n_probs", 0}};
  for (const auto& [name, off] : kSamplersOff) {
    if (body.object()[name].json() == off) body.ignore({name});
  }
}

/// `steering` is a vector's name, or an object of names and scales.
void add_named_vectors(const ServedModel& served, const Parameter& asked, Steering& sum) {
  const auto add = [&](const std::string& name, double scale) {
    if (!served.steering.contains(name))
      asked.refuse(fmt::format("no vector is named \"{}\"; the server has {}", name,
                               names_in(served.steering)));
    sum.add(served.steering.at(name), static_cast<float>(scale));
  };
  if (asked.is_string()) return add(asked.string(), 1);
  for (const auto& [name, scale] : asked.members()) add(name, scale.number(-1e6, 1e6));
}

std::shared_ptr<const Steering> read_steering(Reading& reading) {
  Steering sum;
  add_named_vectors(reading.served, reading.body["steering"], sum);
  const ModelShape& shape = reading.model.info().shape;
  for (const Parameter& given : items_of(reading.body["steering_vectors"])) {
    Parameters fields(given);
    const std::vector<double> values = fields["vector"].numbers();
    const Steering one{
        {{fields["layer"].integer(0, shape.layers - 1) + 1, {values.begin(), values.end()}}}};
    given.blame([&] { one.check(shape); });
    sum.add(one);
    reading.unread.note(fields);
  }
  const Parameter heads = reading.body["silenced_heads"];
  for (const Parameter& pair : items_of(heads)) {
    if (!pair.is_array() || pair.size() != 2) pair.expected("[layer, head]");
    sum.silenced_heads.emplace(pair.element(0).integer(), pair.element(1).integer());
  }
  if (heads.present()) heads.blame([&] { sum.check_heads(reading.model.traits()); });
  return sum == Steering() ? nullptr : std::make_shared<const Steering>(std::move(sum));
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
  named.expected(fmt::format("{}, or one of the adapters {}",
                             asked.present() ? "false" : served.name, names_in(served.adapters)));
}

}  // namespace

Generating read_generating(Reading& reading) {
  Parameters& body = reading.body;
  accept_hints(body);
  Generating generating{
      .streams = body["stream"].boolean_or(false),
      .internals = read_internals_request(body, reading.model.info().shape.layers)};
  GenerateOptions& options = generating.like.options;
  options.sampling = read_sampling(body, reading.served.sampling, reading.context);
  options.logit_bias = read_logit_bias(body["logit_bias"], reading.model.tokenizer().size());
  if (body["ignore_eos"].boolean_or(false)) options.stop_tokens.emplace();
  generating.like.steering = read_steering(reading);
  generating.like.adapter = read_adapter_choice(reading.served, body);
  if (const Parameter start = body["reply_tokens"]; start.present())
    generating.reply_start = read_tokens(start, reading.model.info().shape.vocabulary);
  return generating;
}

std::vector<std::string> read_stops(const Parameter& stop) {
  constexpr size_t kMostStops = 64;
  constexpr size_t kLongestStop = 1024;
  std::vector<std::string> texts;
  for (const Parameter& item : string_or_items(stop)) {
    texts.push_back(item.string());
    if (texts.back().empty() || texts.back().size() > kLongestStop)
      item.expected(fmt::format("1 to {} bytes", kLongestStop));
  }
  if (texts.size() > kMostStops) stop.expected(fmt::format("at most {} strings", kMostStops));
  return texts;
}

std::optional<int64_t> read_max_tokens(const Parameter& most) {
  const int64_t tokens = most.integer(-1, INT32_MAX, -1);
  return tokens < 0 ? std::nullopt : std::optional(tokens);
}

}  // namespace bitlens::server
