#include "server/requests/internals.h"

#include <fmt/format.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/text/base64.h"
#include "server/requests/prompts.h"

namespace bitlens::server {
namespace {

constexpr int64_t kMostActivationValues = 8'000'000;
constexpr int64_t kMostLensScores = 200'000;

OrderedJson describe_token(const Tokenizer& tokenizer, Token token) {
  return {{"id", token}, {"token", token_label(tokenizer, token)}};
}

OrderedJson describe_score(const Tokenizer& tokenizer, const ScoredToken& scored) {
  OrderedJson entry = describe_token(tokenizer, scored.token);
  entry["logprob"] = scored.logprob;
  for (const ScoredToken& other : scored.alternatives)
    entry["top_logprobs"].push_back(describe_score(tokenizer, other));
  return entry;
}

}  // namespace

std::optional<InternalsRequest> read_internals_request(Parameters& body, int64_t layers) {
  const Parameter names = body["activations"];
  const Parameter lens = body["logit_lens"];
  const bool wants_lens = lens.present() && lens.json() != false;
  if (!names.present() && !wants_lens) return std::nullopt;
  InternalsRequest wanted;
  for (const Parameter& name : string_or_items(names)) wanted.activations.push_back(name.string());
  if (wants_lens)
    wanted.lens_alternatives = lens.json() == true ? 1 : lens.integer(1, kMostAlternatives);
  if (wants_lens) wanted.lens_first_layer = body["lens_first_layer"].integer(0, layers - 1, 0);
  if (const Parameter positions = body["positions"]; positions.present()) {
    const std::vector<int64_t> ends = positions.integers(0, INT32_MAX);
    if (ends.size() != 2 || ends[0] >= ends[1])
      positions.expected("[first, end], with first below end");
    wanted.first = ends[0];
    wanted.end = ends[1];
  }
  return wanted;
}

void bound_internals(Reading& reading, const InternalsRequest& wanted,
                     std::span<Request> requests) {
  const Parameter asked =
      reading.body[wanted.activations.empty() && wanted.lens_alternatives ? "logit_lens"
                                                                          : "activations"];
  if (requests.size() != 1) asked.refuse("it needs a single prompt and choice");
  const ActivationSizes sizes = asked.blame([&] { return ActivationSizes(reading.model, wanted); });
  const int64_t per_position = (reading.model.info().shape.layers - wanted.lens_first_layer) *
                               (wanted.lens_alternatives.value_or(-1) + 1);
  const auto scores = [&](int64_t length) {
    return (std::min(length, wanted.end) - wanted.first) * per_position;
  };
  const auto fits = [&](int64_t length) {
    return sizes.values(length) <= kMostActivationValues && scores(length) <= kMostLensScores;
  };

  const int64_t prompt = std::ssize(requests[0].prompt);
  std::optional<int64_t>& most = requests[0].options.max_tokens;
  int64_t length = std::min(prompt + most.value_or(reading.context), reading.context);
  if (fits(length)) return;
  if (!most) {
    while (length > prompt + 1 && !fits(length)) --length;
    most = length - prompt;
  }
  if (fits(length)) return;
  asked.refuse(fmt::format(
      "expected at most {} values of activations and {} scores of the lens, but {} tokens have {} "
      "and {}; ask for fewer, or lower max_tokens, or give positions",
      kMostActivationValues, kMostLensScores, length, sizes.values(length),
      std::max<int64_t>(scores(length), 0)));
}

OrderedJson describe_internals(const Model& model, const Request& sequence, int64_t prompt_tokens,
                               const InternalsRequest& wanted) {
  const Tokenizer& tokenizer = model.tokenizer();
  OrderedJson result = {{"prompt_tokens", prompt_tokens}};
  for (const Token token : sequence.prompt)
    result["tokens"].push_back(describe_token(tokenizer, token));
  if (wanted.activations.empty() && !wanted.lens_alternatives) return result;

  // Its KV cache is outside the scheduler's budget, so there is only ever one.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const Internals found = read_internals(model, sequence, wanted);
  result["positions"] = {found.first, found.end};
  for (const auto& [name, array] : found.activations)
    result["activations"][name] = {{"shape", array.shape}, {"data", encode_floats(array.values)}};
  for (const std::vector<ScoredToken>& layer : found.lens) {
    OrderedJson row = OrderedJson::array();
    for (const ScoredToken& scored : layer) row.push_back(describe_score(tokenizer, scored));
    result["logit_lens"].push_back(std::move(row));
  }
  return result;
}

std::string encode_floats(std::span<const float> values) {
  return encode_base64({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

}  // namespace bitlens::server
