#include "bitlens/grammar.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <regex>

#include "grammar/automaton.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

using Texts = std::initializer_list<const char*>;

void expect_language(const char* schema, Texts inside, Texts outside) {
  const Grammar grammar = Grammar::from_json_schema(schema);
  for (const char* text : inside)
    EXPECT_TRUE(grammar.matches(text)) << schema << " refuses " << text;
  for (const char* text : outside)
    EXPECT_FALSE(grammar.matches(text)) << schema << " takes " << text;
}

TEST(Schemas, SpellJsonAndNothingElse) {
  expect_language("{}",
                  {"null", "-1.5e+3", R"({"a": [1, {"b": "\u00e9\n"}], "": true})",
                   "\"\xF0\x9F\x98\x80\"", "[]"},
                  {"", "01", "1.", "[1,]", "{a: 1}", "\"\n\"", R"("\x")", R"("\ud800")",
                   "\"\xC0\x80\"", "\"\xED\xA0\x80\"", "1 1"});
}

TEST(Schemas, HoldObjectsToTheirProperties) {
  expect_language(
      R"({"properties": {"z": {"type": "null"}, "a": {"const": 1}, "m": {"enum": ["x", 2], "type": "string"}},
                      "required": ["a"]})",
      {R"({"a":1})", R"({"z": null, "a": 1})", R"({"a": 1, "m": "x"})"},
      {"{}", R"({"z": null})", R"({,"a": 1})", R"({"a": 1, "m": 2})", R"({"a": 1, "a": 1})",
       R"({"a": 1, "b": 1})"});
  expect_language(R"({"additionalProperties": {"type": "boolean"}})", {"{}", R"({"k": true})"},
                  {R"({"k": 1})"});
  expect_language(R"({"additionalProperties": false})", {"{}"}, {R"({"k": 1})"});
}

TEST(Schemas, CountItemsAndCharacters) {
  expect_language(R"({"items": {"type": "null"}, "minItems": 1, "maxItems": 2})",
                  {"[null]", "[null, null]"}, {"[]", "[null,null,null]"});
  expect_language(R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": false, "minItems": 1})",
                  {"[1]", "[1,2]"}, {"[]", "[2]", "[1,2,3]"});
  expect_language(R"({"maxItems": 0})", {"[]"}, {"[1]"});
  expect_language(R"({"minLength": 2, "maxLength": 2})", {"\"\xC3\xA9\\n\""},
                  {"\"\xC3\xA9\"", R"("abc")"});
}

TEST(Schemas, FollowReferencesAndBranches) {
  expect_language(
      R"({"$ref": "#/$defs/tree", "$defs": {"tree": {"anyOf": [{"type": "integer"}, {"items": {"$ref": "#/$defs/tree"}}]}}})",
      {"1", "[[1, []], 2]"}, {"[1.5]", "[[1]"});
  expect_language(
      R"({"oneOf": [{"type": "object", "properties": {"k": {"const": 1}}, "required": ["k"]},
                                {"type": "object", "properties": {"k": {"const": 2}}, "required": ["k"]}]})",
      {R"({"k": 2})"}, {R"({"k": 3})"});
  expect_language(R"({"allOf": [{"type": "integer"}, {"minimum": 5}], "maximum": 6})", {"5", "6"},
                  {"4", "7"});
  expect_language(R"({"format": "date"})",
                  {R"("2024-02-29")", R"("2000-02-29")", R"("1999-12-31")"},
                  {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")"});
}

TEST(Schemas, BoundNumbersExactly) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const int low = static_cast<int>(random() % 2400) - 1200;
    const int high = low + 1 + static_cast<int>(random() % (trial % 2 == 0 ? 20 : 1500));
    const Grammar whole = Grammar::from_json_schema(
        fmt::format(R"({{"type": "integer", "minimum": {}, "exclusiveMaximum": {}}})", low, high));
    const Grammar real = Grammar::from_json_schema(
        fmt::format(R"({{"exclusiveMinimum": {}, "maximum": {}}})", low / 100.0, high / 100.0));
    for (const int centre : {low, high, 0, 100, -1000, (low + high) / 2}) {
      for (int value = centre - 11; value <= centre + 11; ++value) {
        ASSERT_EQ(whole.matches(std::to_string(value)), value >= low && value < high)
            << low << " " << high << " " << value;
        ASSERT_EQ(real.matches(fmt::format("{:.2f}", value / 100.0)), value > low && value <= high)
            << low << " " << high << " " << value;
      }
    }
  }
}

TEST(Schemas, MatchPatternsAsAStandardRegexDoes) {
  std::mt19937 random(2);
  for (const char* pattern : {"^(a|b1)*c?$", "[a-b1]{2,3}-", "[^a]+|a{2}", "(?:a*)*b{1,}", "a.c"}) {
    const Grammar grammar =
        Grammar::from_json_schema(fmt::format(R"({{"pattern": "{}"}})", pattern));
    const std::regex reference(pattern);
    for (int trial = 0; trial < 400; ++trial) {
      std::string text(random() % 5, ' ');
      for (char& letter : text) letter = "abc1-"[random() % 5];
      ASSERT_EQ(grammar.matches('"' + text + '"'), std::regex_match(text, reference))
          << pattern << " on " << text;
    }
  }
}

TEST(Schemas, RefuseWhatTheyCannotEnforceByName) {
  for (const auto& [schema, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"properties": {"p": {"multipleOf": 3}}})", "p: the keyword \"multipleOf\""},
           {R"({"oneOf": [{"type": "number"}, {"type": "integer"}]})", "oneOf"},
           {R"re({"pattern": "(?=a)"})re", "pattern"},
           {R"({"format": "duration"})", "duration"},
           {R"({"$ref": "other.json"})", "other.json"},
           {R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})", "refers to itself"},
           {R"({"properties": {"p": {"$ref": "#"}}, "required": ["p"]})", "no text can satisfy"},
           {R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "no text can satisfy"},
           {R"({"minItems": "3"})", "minItems: expected number"},
           {R"({"type": "text"})", "unknown type"}}) {
    EXPECT_THAT([text = schema] { Grammar::from_json_schema(text); }, FailsWith(cause));
  }
}

TEST(Schemas, JoinReferencesHoweverTheyAreSpelled) {
  expect_language(
      R"({"allOf": [{"$ref": "#/$defs/a%20b"}, {"$ref": "#/$defs/c"}], "$defs": {"a b": {"type": "integer"}, "c": {"minimum": 3}}})",
      {"3"}, {"2", "3.5"});
}

TEST(Schemas, CannotMultiplyTheirSize) {
  std::string schema =
      R"({"$defs": {"a": {"const": ")" + std::string(100'000, 'x') + R"("}}, "anyOf": [true)";
  for (int branch = 0; branch < 500; ++branch)
    schema += R"(, {"$ref": "#/$defs/a", "type": "string"})";
  EXPECT_THAT([&] { Grammar::from_json_schema(schema + "]}"); }, FailsWith("too large"));
}

TEST(Automaton, FollowsManyBranchesButNotEndlessAmbiguity) {
  std::string schema = R"({"items": {"enum": ["0")";
  for (int value = 1; value < 5000; ++value) schema += fmt::format(R"(, "{}")", value);
  std::string text = R"(["0")";
  for (int value = 1; value < 5000; value += 25) text += fmt::format(R"(,"{}")", value);
  EXPECT_TRUE(Grammar::from_json_schema(schema + "]}}").matches(text + "]"));
  const Grammar ambiguous = Grammar::from_json_schema(R"({"pattern": "(.?){2500}"})");
  EXPECT_THROW(ambiguous.matches('"' + std::string(2000, 'a')), grammar::TooAmbiguous);
}

TEST(Automaton, AllowsThePiecesThatCanBeFinished) {
  grammar::Automaton automaton(Grammar::from_json_schema(R"({"maxLength": 40000})").rules());
  const std::vector<std::string> pieces = {"\"", "a\"", "ab", "", "\",", "\xE2\x82"};
  automaton.advance("\"");
  EXPECT_EQ(automaton.allowed(pieces), (std::vector{true, true, true, false, false, true}));
  for (int length = 0; length < 39999; ++length)
    automaton.advance("a");  // More states than are kept.
  EXPECT_EQ(automaton.allowed(pieces), (std::vector{true, true, false, false, false, true}));
  automaton.advance("\"");
  EXPECT_TRUE(automaton.is_whole());
  EXPECT_FALSE(automaton.can_go_on());
}

}  // namespace
}  // namespace bitlens::testing
