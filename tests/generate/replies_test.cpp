// What is made of a reply's text must not depend on how tokens cut it.

#include <gtest/gtest.h>

#include <random>

#include "bitlens/sampling.h"
#include "server/openai/reply_parser.h"

namespace bitlens::testing {
namespace {

using server::CallStyle;
using server::ReplySyntax;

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

/// "REASONING|CONTENT|NAME ARGUMENTS|..."
void expect_parts(const ReplySyntax& syntax, const std::string& text, const std::string& expected) {
  for (size_t step = 1; step <= text.size(); ++step) {
    server::ReplyParser parser(syntax);
    std::string reasoning;
    std::string content = "|";
    std::string calls;
    for (size_t first = 0; first < text.size(); first += step) {
      const server::ReplyParts parts =
          parser.push(text.substr(first, step), first + step >= text.size());
      reasoning += parts.reasoning;
      content += parts.content;
      for (const auto& [name, arguments] : parts.calls)
        calls.append("|").append(name).append(" ").append(arguments);
    }
    ASSERT_EQ(reasoning.append(content).append(calls), expected) << "in steps of " << step;
  }
}

TEST(ReplyParser, SeparatesThoughts) {
  expect_parts({}, " <think>a</think> b ", "| <think>a</think> b ");
  expect_parts({.may_think = true}, "<think>\na\n b\n</think>\n\nc <think> ", "a\n b|c <think> ");
  expect_parts({.may_think = true}, " <thin", "| <thin");
  expect_parts({.starts_thinking = true}, "cut short</thi", "cut short</thi|");
}

TEST(ReplyParser, FindsTaggedCalls) {
  const ReplySyntax syntax{.call_style = CallStyle::tagged};
  expect_parts(syntax,
               "Wait.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"z\": 1, \"a\": "
               "\"</tool_call>\"}}\n</tool_call>\n"
               "<tool_call>{\"name\": \"g\"}</tool_call>\n",
               R"(|Wait.|f {"z":1,"a":"</tool_call>"}|g {})");
  expect_parts(syntax, "a <tool_call>{\"name\": </tool_call> b ",
               "|a <tool_call>{\"name\": </tool_call> b ");
}

TEST(ReplyParser, GoesOnAfterAMalformedCall) {
  expect_parts({.call_style = CallStyle::tagged},
               R"(<tool_call>{</tool_call><tool_call>{"name": "g"}</tool_call>)",
               "|<tool_call>{</tool_call>|g {}");
}

TEST(ReplyParser, TellsABareCallFromAnAnswerInJson) {
  const ReplySyntax syntax{.call_style = CallStyle::bare, .tools = {"f"}};
  expect_parts(syntax, R"( {"name": "f", "parameters": {"x": []}})", R"(||f {"x":[]})");
  expect_parts(syntax, R"({"name": "Ada"})", R"(|{"name": "Ada"})");
  expect_parts(syntax, R"(So {"name": "f"})", R"(|So {"name": "f"})");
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
