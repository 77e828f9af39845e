// What is made of a reply's text must not depend on how tokens cut it.

#include <gtest/gtest.h>

#include <random>

#include "base/text/stop_filter.h"
#include "bitlens/sampling.h"

namespace bitlens::testing {
namespace {

TEST(StopFilter, StopsWhereASearchOfEachPrefixWould) {
  std::mt19937 random(3);
  const auto word = [&](size_t length) {
    std::string text(length, ' ');
    for (char& letter : text) letter = "abc"[random() % 3];
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<std::string> markers = {word(4), word(2 + random() % 3)};
    const std::string text = word(12);
    size_t expected = std::string::npos;
    for (size_t end = 0; end <= text.size() && expected == std::string::npos; ++end)
      expected =
          std::min(text.substr(0, end).find(markers[0]), text.substr(0, end).find(markers[1]));

    StopFilter filter(markers);
    std::string passed;
    const size_t step = 1 + random() % 6;
    for (size_t first = 0; first < text.size(); first += step)
      passed += filter.push(text.substr(first, step));
    if (!filter.has_stopped()) passed += filter.take_rest();
    ASSERT_EQ(passed, text.substr(0, expected));
  }
}

TEST(Sampler, AppliesOpenAisPenaltiesAndBias) {
  const auto draws = [](SamplingOptions options, const LogitBias& bias = {}) {
    options.temperature = 0;
    Sampler sampler(options, bias);
    std::vector<Token> tokens(5);
    for (Token& token : tokens) token = sampler.sample(std::vector<float>{2.5, 1, 0});
    return tokens;
  };
  EXPECT_EQ(draws({.presence_penalty = 2}), (std::vector<Token>{0, 1, 0, 0, 0}));
  EXPECT_EQ(draws({.frequency_penalty = 1}), (std::vector<Token>{0, 0, 1, 0, 1}));
  EXPECT_EQ(draws({}, {{2, 3.0F}}), std::vector<Token>(5, 2));
}

}  // namespace
}  // namespace bitlens::testing
