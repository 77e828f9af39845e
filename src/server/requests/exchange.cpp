#include "server/requests/exchange.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <random>

#include "server/requests/internals.h"
#include "server/requests/prompts.h"

namespace bitlens::server {
namespace {

/// Log-probabilities wait in memory for their client. Replies with no limit of their own get one.
void bound_scores(std::span<Request> requests, int64_t context, const Parameter& asked) {
  constexpr int64_t kMostScores = 2'000'000;
  if (!requests[0].alternatives) return;
  const int64_t per_token = 1 + *requests[0].alternatives;
  int64_t of_prompts = 0;
  int64_t of_replies = 0;
  for (Request& request : requests) {
    const int64_t room = context - std::ssize(request.prompt) + 1;
    std::optional<int64_t>& most = request.options.max_tokens;
    if (const int64_t share = kMostScores / per_token / std::ssize(requests); !most && room > share)
      most = share;
    if (request.scores_prompt) of_prompts += std::ssize(request.prompt) * per_token;
    of_replies += std::min(most.value_or(room), room) * per_token;
  }
  for (const auto& [scores, owners] : {std::pair(of_prompts, "prompts"), {of_replies, "replies"}}) {
    if (scores > kMostScores)
      asked.refuse(fmt::format("expected at most {} log-probabilities of {}, found {}", kMostScores,
                               owners, scores));
  }
}

}  // namespace

Exchange list_requests(Reading& reading, Generating generating,
                       const std::vector<std::vector<Token>>& prompts) {
  // Each reply has its own copy of the biases.
  constexpr size_t kMostBiases = 1'000'000;
  const size_t biases =
      generating.like.options.logit_bias.size() * prompts.size() * generating.choices;
  if (biases > kMostBiases)
    reading.body["logit_bias"].refuse(fmt::format(
        "expected at most {} for all the choices together, found {}", kMostBiases, biases));
  std::vector<Request> requests;
  for (std::vector<Token> prompt : prompts) {
    prompt.insert(prompt.end(), generating.reply_start.begin(), generating.reply_start.end());
    check_prompt_size(reading.body["reply_tokens"], prompt.size(), reading.context);
    for (int64_t choice = 0; choice < generating.choices; ++choice) {
      Request& request = requests.emplace_back(generating.like);
      request.prompt = prompt;
      if (std::optional<uint64_t>& seed = request.options.sampling.seed) *seed += choice;
    }
  }
  bound_scores(requests, reading.context,
               reading.body[generating.like.scores_prompt ? "echo" : "logprobs"]);
  if (generating.internals) bound_internals(reading, *generating.internals, requests);
  return {std::move(generating), std::move(requests)};
}

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

std::string named_event(const OrderedJson& data) {
  return fmt::format("event: {}\n{}", data["type"].get<std::string>(), event(dump_json(data)));
}

}  // namespace bitlens::server
