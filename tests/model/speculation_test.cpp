#include <nlohmann/json.hpp>

#include "engine/speculation/drafting.h"
#include "engine/speculation/estimates.h"
#include "engine/speculation/lookup.h"
#include "model/requests.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

/// Each source of guesses, at a fixed length and at the length that it chooses. A model drafts for
/// itself, so greedy guesses come true and sampled ones only at times.
std::vector<DraftOptions> every_source(const Model& model, const std::filesystem::path& path) {
  const Model draft = model.load_draft(path);
  std::vector<DraftOptions> all = {{.lookup = true, .length = 7},
                                   {.model = draft, .length = 3},
                                   {.lookup = true, .model = draft}};
  if (model.info().has_draft_head) all.push_back({.head = true, .length = 2});
  return all;
}

/// Greedy and sampled replies to prompts that repeat themselves, some with penalties.
std::vector<Request> guessable_requests(const Model& model) {
  std::vector<Request> requests = mixed_requests(model, 6);
  for (size_t index = 0; index < requests.size(); ++index) {
    Request& request = requests[index];
    request.prompt.resize(std::min<size_t>(request.prompt.size(), 40));
    request.options.max_tokens = 20;
    request.options.sampling.temperature = index % 2 == 0 ? 0 : 0.5;
    if (index % 3 != 0) continue;
    request.options.sampling.repetition_penalty = 1.1;
    request.options.sampling.frequency_penalty = 0.05;
  }
  return requests;
}

class Guessing : public ::testing::TestWithParam<const char*> {
 protected:
  const TalkingModel folder{GetParam()};
  const Model model =
      Model::load(folder.path(), {.context = 60, .batch_size = 12, .draft_head = true});
  const std::vector<Request> requests = guessable_requests(model);
};

INSTANTIATE_TEST_SUITE_P(Families, Guessing,
                         ::testing::Values("llama-mlx-mixed-4-8", "families/gemma3-long",
                                           "families/gpt-oss", "families/qwen3-5-mtp",
                                           "families/nemotron-h", "families/phi3-longrope"));

TEST_P(Guessing, ChangesNoTokenOfASession) {
  std::vector<std::vector<Token>> expected;
  expected.reserve(requests.size());
  for (const Request& request : requests) {
    Session plain(model);
    expected.push_back(generate(plain, request.prompt, request.options).tokens);
  }
  for (const DraftOptions& source : every_source(model, folder.path())) {
    Session session(model);
    session.speculate(source);
    for (size_t index = 0; index < requests.size(); ++index)
      EXPECT_EQ(generate(session, requests[index].prompt, requests[index].options).tokens,
                expected[index]);
    if (source.length == 0) continue;
    EXPECT_GT(session.draft_counts().accepted, 0);
    EXPECT_LT(session.draft_counts().accepted, session.draft_counts().drafted);
  }
}

TEST_P(Guessing, ChangesNoBitOfAReplyInACrowd) {
  Scheduler plain(model);
  const std::vector<Answer> expected = collect(plain.submit(requests), requests.size());
  for (const DraftOptions& source : every_source(model, folder.path())) {
    Scheduler scheduler(model, {.parallel = 3, .draft = source});
    const std::vector<Answer> answers = collect(scheduler.submit(requests), requests.size());
    for (size_t index = 0; index < requests.size(); ++index) {
      EXPECT_EQ(answers[index].tokens, expected[index].tokens);
      EXPECT_EQ(answers[index].logprobs, expected[index].logprobs);
      EXPECT_EQ(answers[index].stop_reason, expected[index].stop_reason);
    }
    const SchedulerStatistics totals = scheduler.statistics();
    EXPECT_TRUE(source.length == 0 || totals.draft_counts.drafted > 0);
    EXPECT_TRUE(source.length == 0 || source.head || totals.draft_counts.accepted > 0);
    EXPECT_EQ(totals.generated_tokens, plain.statistics().generated_tokens);
  }
}

TEST(Speculation, TakesBackAWrongGuessWithoutRunningThePastAgain) {
  const TalkingModel folder("families/qwen3-5-mtp");
  Scheduler scheduler(Model::load(folder.path(), {.draft_head = true}),
                      {.draft = {.head = true, .length = 3}});
  ask(scheduler, request_for({1, 2, 3, 4}, 30));
  const SchedulerStatistics totals = scheduler.statistics();
  EXPECT_EQ(totals.step_tokens, 4 + totals.steps - 1 + totals.draft_counts.drafted);
  EXPECT_EQ(totals.draft_counts.drafted, 3 * (totals.steps - 1));
}

TEST(Speculation, FailsARequestWhoseOwnLogitsAreNotFinite) {
  const TalkingModel folder("families/qwen3-5");
  const Model model = Model::load(folder.path(), {.context = 64, .batch_size = 4});
  Scheduler scheduler(model, {.draft = {.lookup = true, .length = 3}});
  Request request = request_for({5, 5, 5, 5, 5}, 8);
  const std::vector<float> huge(model.info().shape.width, 1e38F);
  request.steering = std::make_shared<const Steering>(Steering{{{1, huge}}});
  EXPECT_THAT([&] { ask(scheduler, request); }, FailsWith("expected finite logits"));
}

TEST(Speculation, StopsWhereAStopTextOrAGrammarDoes) {
  const Case pinned("qwen2-bf16-sharded");
  const Model model = Model::load(pinned.model);
  Session plain(model);
  GenerateOptions stopped{.sampling = {.temperature = 0}, .max_tokens = 30, .stop_tokens = {{}}};
  GenerateOptions held = stopped;
  stopped.stop_texts = {model.tokenizer().piece(generate(plain, pinned.tokens, stopped).tokens[9])};
  held.grammar = Grammar::from_json_schema(
      R"({"type": "array", "items": {"type": "boolean"}, "minItems": 3})");
  Scheduler scheduler(model, {.draft = {.model = model.load_draft(pinned.model), .length = 6}});
  for (const GenerateOptions& options : {stopped, held})
    EXPECT_EQ(ask(scheduler, {pinned.tokens, options}).tokens,
              generate(plain, pinned.tokens, options).tokens);
}

TEST(Speculation, IsOffWhileThereAreHooksAndForgetsItsGuessesWhenSteered) {
  const Case pinned("llama-mlx-mixed-4-8");
  const Model model = Model::load(pinned.model);
  const auto third_logits = [&](bool speculates, const std::function<void(Session&)>& change) {
    Session session(model);
    if (speculates) session.speculate({.lookup = true, .length = 4});
    session.feed(std::vector<Token>(9, 7));
    session.feed(std::vector<Token>{7});
    change(session);
    const std::span<const float> logits = session.feed(std::vector<Token>{7});
    EXPECT_EQ(session.draft_counts().accepted, 0);
    return Logits(logits.begin(), logits.end());
  };
  const auto hook = [](Session& session) {
    session.add_hook("hook_embed", [&](Activation& embedded) {
      EXPECT_EQ(std::ssize(embedded.values), session.model().info().shape.width);
      embedded.values[0] += 1;
    });
  };
  const auto steer = [&](Session& session) {
    session.steer({{{1, std::vector(model.info().shape.width, 0.5F)}}});
  };
  EXPECT_EQ(third_logits(true, hook), third_logits(false, hook));
  EXPECT_EQ(third_logits(true, steer), third_logits(false, steer));
}

TEST(Speculation, RefusesADraftWithAnotherVocabulary) {
  const Model model = Model::load(Case("qwen2-bf16-sharded").model);
  const Model draft = model.load_draft(TalkingModel("families/jamba").path());
  Session session(model);
  EXPECT_THAT([&] { session.speculate({.model = draft}); }, FailsWith("another vocabulary"));
  EXPECT_THAT([&] { const Scheduler scheduler(model, {.draft = {.model = draft}}); },
              FailsWith("another vocabulary"));
}

TEST(DraftHeads, GuessWhatAnIndependentImplementationDoes) {
  for (const std::string name : {"families/qwen3-5-mtp", "families/qwen3-5-mtp-gguf"}) {
    const Case pinned(name);
    const Model model = Model::load(
        pinned.model,
        {.dtype = DType::f32, .math = Math::exact, .batch_size = 6, .draft_head = true});
    ASSERT_TRUE(model.info().has_draft_head);
    Driver driver(loaded_part(model));
    driver.set_draft(loaded_part(model).draft_head.get());
    const std::unique_ptr<Sequence> sequence = driver.start();
    const Json all = read_json_object(fixture(name) / "case.json")["guesses"];
    ASSERT_FALSE(all.empty());
    int64_t real = 20;
    for (const Json& guesses : all) {
      sequence->tokens.assign(pinned.tokens.begin(), pinned.tokens.begin() + real);
      while (sequence->done < real - 1) {
        const Driver::Share share{sequence.get(), real,
                                  std::min<int64_t>(6, real - 1 - sequence->done)};
        driver.advance({&share, 1}, {});
        follow_with_draft(driver, *sequence);
      }
      for (const Json& expected : guesses) {
        const Prediction found = predict_with_draft(driver, *sequence, real).value();
        EXPECT_EQ(found.token, expected[0].get<Token>()) << name;
        EXPECT_NEAR(found.probability, expected[1].get<double>(), 1e-3) << name;
        sequence->tokens.push_back(found.token);
      }
      ++real;
    }
  }
  EXPECT_FALSE(
      Model::load(Case("families/qwen3-5").model, {.draft_head = true}).info().has_draft_head);
}

TEST(Lookup, TakesTheLongestMatchAndThenTheLatest) {
  const auto next = [](const std::vector<Token>& text) {
    const LookupMatch match = look_up_continuation(text);
    return std::pair(match.token, match.length);
  };
  EXPECT_EQ(next({1, 2, 3, 9, 2, 4, 1, 2}), (std::pair<Token, int64_t>(3, 2)));
  EXPECT_EQ(next({2, 3, 9, 2, 4, 1, 2}), (std::pair<Token, int64_t>(4, 1)));
  EXPECT_EQ(next({1, 2, 3}).second, 0);
  EXPECT_EQ(next(std::vector<Token>(100, 5)).second, kLongestMatch);
}

TEST(StepTimes, FindWhatATokenAdds) {
  for (const double slope : {0.002, 0.03}) {
    StepTimes times;
    for (int64_t step = 0; step < 200; ++step)
      times.observe(1 + step % 8, 0.04 + slope * static_cast<double>(step % 8));
    EXPECT_NEAR(times.slope(), slope, 0.0005 + slope / 10);
    EXPECT_NEAR(times.seconds(1), 0.04, 0.005);
  }
}

}  // namespace
}  // namespace bitlens::testing
