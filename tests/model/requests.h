#pragma once

// Asking a scheduler, and comparing its answers with those of a session alone.

#include <random>

#include "bitlens/scheduler.h"
#include "generate/scores.h"
#include "model/models.h"

namespace bitlens::testing {

/// A case's model, with a tokenizer if it had none.
class TalkingModel : public EditableModel {
 public:
  explicit TalkingModel(const std::string& name) : EditableModel(Case(name)) {
    std::filesystem::copy(fixture("tokenizer/qwen2/tokenizer.json"), path(),
                          std::filesystem::copy_options::skip_existing);
  }
};

struct Answer {
  std::vector<Token> tokens;
  std::vector<double> logprobs;
  int64_t reused_tokens = 0;
  std::optional<StopReason> stop_reason;
};

inline std::vector<Answer> collect(Replies replies, size_t count) {
  std::vector<Answer> answers(count);
  while (!replies.is_done()) {
    const Update update = replies.next(std::chrono::minutes(2)).value();
    Answer& answer = answers[update.request];
    for (const ScoredToken& scored : update.prompt_scores)
      answer.logprobs.push_back(scored.logprob);
    if (update.token) {
      answer.tokens.push_back(update.token->token);
      answer.logprobs.push_back(update.token->logprob);
    }
    answer.reused_tokens = update.reused_tokens;
    answer.stop_reason = update.stop_reason;
  }
  return answers;
}

inline Answer ask(Scheduler& scheduler, const Request& request) {
  return collect(scheduler.submit({request}), 1)[0];
}

inline Request request_for(std::vector<Token> prompt, int64_t length, uint64_t seed = 0) {
  Request request{.prompt = std::move(prompt), .alternatives = 0};
  request.options.sampling = {.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0, .seed = seed};
  request.options.max_tokens = length;
  request.options.stop_tokens.emplace();
  return request;
}

/// What a fresh session makes of the request, bit for bit.
inline void expect_as_alone(const Model& model, const Request& request, const Answer& answer) {
  Session session(model);
  if (request.steering) session.steer(*request.steering);
  EXPECT_EQ(answer.tokens, generate(session, request.prompt, request.options).tokens);

  std::vector<Token> all = request.prompt;
  all.insert(all.end(), answer.tokens.begin(), answer.tokens.end());
  std::vector<double> expected;
  session.truncate(0);
  session.feed(std::span(all).first(all.size() - 1),
               [&](int64_t position, std::span<const float> logits) {
                 if (request.scores_prompt || position + 1 >= std::ssize(request.prompt))
                   expected.push_back(logits[all[position + 1]] - log_normalizer(logits));
               });
  EXPECT_EQ(answer.logprobs, expected);
}

/// Prompts that share starts of every length, some scored and some steered.
inline std::vector<Request> mixed_requests(const Model& model, size_t count) {
  std::mt19937 random(7);
  const auto draw = [&](size_t length) {
    std::vector<Token> tokens(length);
    for (Token& token : tokens) token = static_cast<Token>(random() % 40);
    return tokens;
  };
  const std::vector<Token> common = draw(150);
  const std::vector<float> direction(model.info().shape.width, 0.25F);
  const auto steering =
      std::make_shared<const Steering>(Steering{{{0, direction}, {2, direction}}});
  std::vector<Request> requests;
  for (size_t index = 0; index < count; ++index) {
    std::vector<Token> prompt(common.begin(),
                              common.begin() + random() % (index % 3 == 0 ? 16 : 150));
    for (const Token token : draw(1 + random() % 5)) prompt.push_back(token);
    Request& request = requests.emplace_back(request_for(prompt, 1 + random() % 70, index));
    request.scores_prompt = index % 5 == 0;
    if (index % 4 == 1) request.steering = steering;
  }
  return requests;
}

}  // namespace bitlens::testing
