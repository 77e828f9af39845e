#include "bitlens/grammar.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <regex>

#include "base/text/strings.h"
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
      {R"({"a":1})", R"({"z": null, "a": 1})", R"({"a": 1, "m": "x"})",
       R"({"m": "x", "a": 1, "z": null})"},
      {"{}", R"({"z": null})", R"({,"a": 1})", R"({"a": 1, "m": 2})", R"({"a": 1, "a": 1})",
       R"({"a": 1, "b": 1})"});
  expect_language(R"({"additionalProperties": {"type": "boolean"}})", {"{}", R"({"k": true})"},
                  {R"({"k": 1})"});
  expect_language(
      R"({"properties": {"a": {"const": 1}}, "additionalProperties": {"type": "null"}})",
      {R"({"b": null, "a": 1, "ab": null})"}, {R"({"a": null})", R"({"b": 1})"});
  expect_language(R"({"propertyNames": {"enum": ["x", "y"]}, "maxProperties": 1})", {R"({"y": 1})"},
                  {R"({"z": 1})", R"({"x": 1, "y": 1})"});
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
  for (const char* pattern :
       {"^(a|b1)*c?$", "[a-b1]{2,3}-", "[^a]+|a{2}", "(?:a*)*b{1,}", "a.c", "^a|c$",
        "^(?!a)(?!.*bb)[a-c]+$", "(?=.*1)^\\\\w{2}", "^(a*b*)*$", "\\\\bb", "(a|b)\\\\1"}) {
    const Grammar grammar =
        Grammar::from_json_schema(fmt::format(R"({{"pattern": "{}"}})", pattern));
    const std::regex reference(replace_substrings(pattern, "\\\\", "\\"));
    for (int trial = 0; trial < 400; ++trial) {
      std::string text(random() % 5, ' ');
      for (char& letter : text) letter = "abc1-"[random() % 5];
      ASSERT_EQ(grammar.matches('"' + text + '"'), std::regex_search(text, reference))
          << pattern << " on " << text;
    }
  }
}

TEST(Schemas, LeaveLongAndScientificNumbersAsTheyAre) {
  expect_language(
      R"({"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991})",
      {"1234567890123456", "9007199254740991", "-9007199254740991"},
      {"9007199254740992", "-9007199254740992"});
  expect_language(R"({"type": "integer", "maximum": 18446744073709551615})",
                  {"18446744073709551615"}, {"18446744073709551616"});
  expect_language(R"({"type": "number"})",
                  {"123456789012345678901234567890", "0.12345678901234567891", "1e-300"},
                  {"1e999"});
  expect_language(R"({"exclusiveMinimum": 0, "maximum": 2500})",
                  {"1e-7", "2.5e3", "0.000000000001234", "2.5E+03"},
                  {"0", "0.0", "2.51e3", "1e4", "-1e-7"});
  std::mt19937 random(4);
  const auto draw = [&] {
    const double value =
        (static_cast<int>(random() % 41) - 20) * std::pow(10.0, static_cast<int>(random() % 7) - 4);
    return std::stod(fmt::format("{:.1e}", value));
  };
  for (int trial = 0; trial < 12; ++trial) {
    const double low = draw();
    const double high = low + std::abs(draw()) + 1e-4;
    const Grammar grammar = Grammar::from_json_schema(
        fmt::format(R"({{"minimum": {}, "exclusiveMaximum": {}}})", low, high));
    for (int sample = 0; sample < 100; ++sample) {
      const double value = sample == 0 ? low : draw();
      if (value == 0) continue;
      for (const std::string& text : {fmt::format("{:.1e}", value), fmt::format("{:.5f}", value)})
        ASSERT_EQ(grammar.matches(text), value >= low && value < high)
            << low << " " << high << " " << text;
    }
  }
}

TEST(Schemas, CombineKeywords) {
  expect_language(R"({"multipleOf": 0.25, "maximum": 3})", {"2.75", "-1", "0.500"},
                  {"2.7", "3.25", "0.251"});
  expect_language(R"({"type": "integer", "multipleOf": 700})", {"0", "-4900"}, {"70", "4901"});
  expect_language(R"({"format": "email", "pattern": "\\.org$", "maxLength": 12})",
                  {R"("a@ferry.org")"},
                  {R"("a@ferry.com")", R"("abc@ferry.org")", R"("ferry.org")"});
  expect_language(R"({"allOf": [{"pattern": "^a"}, {"pattern": "\\p{Lu}$"}, {"minLength": 3}]})",
                  {R"("a\u00e9Ω")"}, {R"("aB")", R"("abω")"});
  expect_language(R"({"allOf": [{"properties": {"a": {"minimum": 1}}, "required": ["a"]},
                                {"properties": {"a": {"type": "integer"}, "b": {"const": "é"}}}]})",
                  {R"({"a": 1, "b": "\u00e9"})"}, {R"({"a": 1.5})", R"({"a": 0})", "{}"});
  expect_language(R"({"enum": [1, 5, "a"], "minimum": 2})", {"5", R"("a")"}, {"1"});
  expect_language(R"({"items": [{"type": "string", "nullable": true}], "additionalItems": false})",
                  {"[null]"}, {"[1]", "[null, 1]"});
}

TEST(Schemas, CheckWhatTheyCannotFollow) {
  expect_language(R"({"uniqueItems": true})", {"[1, 2]"},
                  {"[1, 1.0]", R"([{"a": 1, "b": 2}, {"b": 2, "a": 1}])"});
  expect_language(R"({"oneOf": [{"type": "number"}, {"type": "integer"}]})", {"1.5"}, {"1"});
  expect_language(R"({"type": "string", "not": {"const": "a"}})", {R"("b")"}, {R"("a")"});
  expect_language(R"({"if": {"minimum": 5}, "then": {"multipleOf": 2}, "type": "integer"})",
                  {"3", "6"}, {"7"});
  const std::string longest = "\"https://ferry.org/" + std::string(2065, 'a');
  expect_language(R"({"format": "uri", "maxLength": 2083})", {(longest + "\"").c_str()},
                  {(longest + "a\"").c_str()});
}

TEST(Schemas, RefuseWhatTheyCannotEnforceByName) {
  for (const auto& [schema, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"properties": {"p": {"unevaluatedItems": false}}})",
            "p: the keyword \"unevaluatedItems\""},
           {R"re({"pattern": "(a"})re", "pattern"},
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
  const Grammar ambiguous = Grammar::from_json_schema(R"({"anyOf": [
    {"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "minItems": 1}]})");
  EXPECT_THROW(ambiguous.matches(std::string(100, '[')), grammar::TooAmbiguous);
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
