#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "bitlens/bitlens.h"
#include "support/errors.h"
#include "support/files.h"

namespace bitlens::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

constexpr SamplingOptions kUnfiltered{
    .temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0, .seed = 1};

/// Checks how often `options` draws each of four tokens of probability 0.1, 0.4, 0.2 and 0.3.
void expect_frequencies(const SamplingOptions& options, std::vector<double> weights) {
  constexpr int kDraws = 20000;
  const std::vector<float> logits = {std::log(1.F), std::log(4.F), std::log(2.F), std::log(3.F)};
  Sampler sampler(options);
  std::vector<double> found(logits.size());
  for (int i = 0; i < kDraws; ++i) found.at(sampler.sample(logits)) += 1.0 / kDraws;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  // Four standard deviations of a frequency, at their largest.
  EXPECT_THAT(found, Pointwise(DoubleNear(4 * 0.5 / std::sqrt(kDraws)), weights));
}

TEST(Sampler, TemperatureShapesTheDistribution) {
  SamplingOptions options = kUnfiltered;
  expect_frequencies(options, {1, 4, 2, 3});
  options.temperature = 0.5;
  expect_frequencies(options, {1, 16, 4, 9});
  options.temperature = 1e-300;
  expect_frequencies(options, {0, 1, 0, 0});
}

TEST(Sampler, EachFilterKeepsItsTokens) {
  expect_frequencies({.temperature = 1, .top_k = 2, .top_p = 1, .seed = 1}, {0, 4, 0, 3});
  expect_frequencies({.temperature = 1, .top_p = 0.75, .seed = 1}, {0, 4, 2, 3});
  expect_frequencies({.temperature = 1, .top_p = 0, .seed = 1}, {0, 1, 0, 0});
  expect_frequencies({.temperature = 1, .top_p = 1, .min_p = 0.6, .seed = 1}, {0, 4, 0, 3});
  // Top-p sees what top-k leaves, of which the best two hold 7/9.
  expect_frequencies({.temperature = 1, .top_k = 3, .top_p = 0.75, .seed = 1}, {0, 4, 0, 3});
}

TEST(Sampler, DrawsAreThoseThatTheStandardFixes) {
  // The C++ standard gives the 10000th output of mt19937_64 for its default seed. Among 1024
  // equal logits a draw is the top ten bits.
  SamplingOptions options = kUnfiltered;
  options.seed = 5489;
  Sampler sampler(options);
  for (int i = 1; i < 10000; ++i) sampler.sample(std::vector<float>(1));
  EXPECT_EQ(sampler.sample(std::vector<float>(1024)), 9981545732273789042ULL >> 54);
}

TEST(Sampler, PenalizesEachRecentTokenOnce) {
  Sampler sampler({.repetition_penalty = 2, .repetition_window = 2, .temperature = 0});
  const auto pick = [&](const std::vector<float>& logits, const std::vector<Token>& history) {
    return sampler.sample(logits, history);
  };
  EXPECT_EQ(pick({4, 3, 0}, {0}), 1);
  EXPECT_EQ(pick({-2, -3, -9}, {0}), 1);
  EXPECT_EQ(pick({4, 1.5, 0}, {0, 0}), 0);
  EXPECT_EQ(pick({4, 3, 0}, {0, 2, 2}), 0);
  EXPECT_EQ(pick({1, 3, 3}, {}), 1);
}

TEST(Sampler, RejectsBadInput) {
  EXPECT_THAT([] { Sampler({.temperature = -1}); }, FailsWith("temperature", "-1"));
  EXPECT_THAT([] { Sampler({.top_p = 2}); }, FailsWith("top_p"));
  EXPECT_THAT([] { Sampler().sample({}); }, FailsWith("no token"));
  const std::vector<float> logits = {1, std::numeric_limits<float>::quiet_NaN()};
  EXPECT_THAT([&] { Sampler().sample(logits); }, FailsWith("token 1", "nan"));
}

class TinyModel : public ::testing::Test {
 protected:
  Generation generate_afresh(std::span<const Token> tokens) const {
    Session fresh(model);
    return generate(fresh, tokens, options);
  }

  /// The loss of the last of `tokens`, from a pass of its own.
  double last_loss(const std::vector<Token>& tokens) const {
    Session fresh(model);
    const std::span<const float> logits = fresh.feed(std::span(tokens).first(tokens.size() - 1));
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    return std::log(total) - logits[tokens.back()];
  }

  Model model = Model::load(fixture("models/qwen2-bf16-sharded/model"),
                            {.threads = 1, .context = 32, .batch_size = 4});
  Session session{model};
  std::vector<Token> prompt = {5, 80, 13, 200, 41, 7, 99, 150, 64, 3};
  GenerateOptions options{
      .sampling = {.temperature = 0}, .max_tokens = 6, .stop_tokens = std::vector<Token>{}};
};

TEST_F(TinyModel, StreamsTheLikeliestTokens) {
  std::string streamed;
  options.on_text = [&](std::string_view text) { streamed += text; };
  const Generation result = generate(session, prompt, options);
  EXPECT_EQ(result.stop_reason, StopReason::length);
  EXPECT_EQ(result.tokens.size(), 6);
  EXPECT_EQ(streamed, result.text);
  EXPECT_EQ(streamed, model.tokenizer().decode(result.tokens));
  for (const Token token : result.tokens) {
    Session fresh(model);
    const std::span<const float> logits = fresh.feed(prompt);
    EXPECT_EQ(token, std::ranges::max_element(logits) - logits.begin());
    prompt.push_back(token);
  }
}

TEST_F(TinyModel, AnyStopTokenEndsTheReplyUnshown) {
  const Token first = generate_afresh(prompt).tokens.at(0);
  options.stop_tokens = {first + 1, first};
  const Generation result = generate(session, prompt, options);
  EXPECT_EQ(result.stop_reason, StopReason::stop_token);
  EXPECT_THAT(result.tokens, ElementsAre());
  EXPECT_EQ(result.text, "");
}

TEST_F(TinyModel, StopsWhenTheContextIsFull) {
  options.max_tokens.reset();
  EXPECT_EQ(generate(session, prompt, options).stop_reason, StopReason::context_full);
  EXPECT_EQ(session.tokens().size(), 32);
}

TEST_F(TinyModel, ReusingAPrefixChangesNothing) {
  generate(session, prompt, options);
  prompt[7] = 1;
  const Generation edited = generate(session, prompt, options);
  EXPECT_EQ(edited.reused_tokens, 7);
  EXPECT_EQ(edited.tokens, generate_afresh(prompt).tokens);

  const std::vector<Token> held = session.tokens();
  const Generation continued = generate(session, session.tokens(), options);
  EXPECT_EQ(continued.reused_tokens, held.size() - 1);
  EXPECT_EQ(continued.tokens, generate_afresh(held).tokens);
}

TEST_F(TinyModel, CancelsWithinAStepOrAToken) {
  size_t limit = 1;
  options.is_cancelled = [&] { return session.tokens().size() >= limit; };
  EXPECT_EQ(generate(session, prompt, options).stop_reason, StopReason::cancelled);
  EXPECT_EQ(session.tokens().size(), 4);

  limit = prompt.size() + 2;
  const Generation result = generate(session, prompt, options);
  EXPECT_EQ(result.stop_reason, StopReason::cancelled);
  EXPECT_EQ(result.tokens.size(), 3);
}

TEST_F(TinyModel, RejectsAPromptThatIsEmptyOrTooLong) {
  EXPECT_THAT([&] { generate(session, {}); }, FailsWith("empty"));
  EXPECT_THAT([&] { generate(session, std::vector<Token>(33)); }, FailsWith("33", "32"));
}

TEST_F(TinyModel, PerplexityScoresDisjointWindows) {
  const std::vector<Token> tokens = {5, 80, 13, 200, 41};
  const std::vector<double> losses = {last_loss({5, 80}), last_loss({5, 80, 13}),
                                      last_loss({200, 41})};
  const double mean = std::accumulate(losses.begin(), losses.end(), 0.0) / 3;
  double squares = 0;
  for (const double loss : losses) squares += (loss - mean) * (loss - mean);

  const Perplexity result = perplexity(model, tokens, std::nullopt, {.window = 3});
  EXPECT_EQ(result.windows, 2);
  EXPECT_EQ(result.scored_tokens, 3);
  EXPECT_NEAR(std::log(result.value), mean, 1e-5);
  EXPECT_NEAR(result.standard_error / result.value, std::sqrt(squares / 2 / 3), 1e-5);
}

TEST_F(TinyModel, PerplexityOpensEachWindowWithBos) {
  const Perplexity result = perplexity(model, std::vector<Token>{5, 80}, 317, {.window = 2});
  EXPECT_NEAR(std::log(result.value), (last_loss({317, 5}) + last_loss({317, 80})) / 2, 1e-5);
}

TEST_F(TinyModel, PerplexityRejectsBadInput) {
  EXPECT_THAT([&] { perplexity(model, ""); }, FailsWith("too short"));
  EXPECT_THAT([&] { perplexity(model, "text", {.window = 33}); }, FailsWith("33", "32"));
  prompt.back() = 320;
  EXPECT_THAT([&] { perplexity(model, prompt, std::nullopt); }, FailsWith("320", "vocabulary"));
}

}  // namespace
}  // namespace bitlens::testing
