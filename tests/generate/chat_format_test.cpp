// What a template writes of a reply is parsed back exactly, however tokens cut it.

#include "reply/chat_format.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/files.h"
#include "base/text/utf8.h"
#include "grammar/automaton.h"
#include "grammar/schema/validator.h"
#include "support/files.h"

namespace bitlens::testing {
namespace {

using reply::ChatFormat;
using reply::Expectation;
using Kind = reply::Part::Kind;

const OrderedJsonField kFerry = OrderedJsonField::parse(R"({"type": "object", "properties": {
    "pier": {"type": "string"}, "seats": {"type": "integer", "minimum": 1},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "deck": {"enum": ["upper", "7"]},
    "cargo": {"type": "object"}, "late": {"type": "boolean"}}, "required": ["pier"]})");
const std::vector<reply::Tool> kTools = {{"ferry", kFerry}, {"tide-table.v2"}};

ChatFormat format_of(const std::string& source) {
  static const Tokenizer kTokenizer = Tokenizer::load(fixture("models/qwen2-mlx-8bit/model"));
  return {ChatTemplate(source), kTokenizer};
}

ChatFormat format_named(const std::string& name) {
  return format_of(read_model_text(fixture("chat/" + name + ".jinja")));
}

std::string render_chat(const ChatFormat& format, const std::vector<OrderedJson>& after = {}) {
  OrderedJson variables = OrderedJson::parse(R"({"messages": [{"role": "user", "content": "Hi"}],
    "tools": [{"type": "function", "function": {"name": "ferry"}}]})");
  variables["add_generation_prompt"] = after.empty();
  for (const OrderedJson& message : after) variables["messages"].push_back(message);
  return format.chat_template().render_json(format.adapt(variables));
}

reply::Parts parse_in_steps(reply::ReplyParser parser, std::string_view text, size_t characters) {
  reply::Parts parts;
  for (bool is_last = false; !is_last;) {
    size_t size = 0;
    for (size_t count = 0; count < characters && size < text.size(); ++count)
      size += character_at(text, size).size();
    is_last = text.empty();
    for (const auto& [kind, more] :
         parser.push(text.substr(0, size), is_last ? reply::Ending::whole : reply::Ending::not_yet))
      reply::add_part(parts, kind, more);
    text.remove_prefix(size);
  }
  return parts;
}

/// "THOUGHT|TEXT|NAME ARGUMENTS|..."
std::string summary_of(const reply::Parts& parts) {
  std::map<Kind, std::string> texts;
  for (const auto& [kind, text] : parts) {
    if (kind == Kind::call) texts[kind] += "|" + text;
    if (kind == Kind::arguments) texts[Kind::call] += " " + OrderedJson::parse(text).dump();
    if (kind == Kind::thought || kind == Kind::text) texts[kind] += text;
  }
  return texts[Kind::thought] + "|" + texts[Kind::text] + texts[Kind::call];
}

void expect_parts(const ChatFormat& format, const Expectation& expectation, const std::string& text,
                  const std::string& expected) {
  GenerateOptions options;
  const reply::ReplyParser parser = format.prepare(render_chat(format), expectation, options);
  for (const size_t step : {1, 2, 3, 7, 1000})
    ASSERT_EQ(summary_of(parse_in_steps(parser, text, step)), expected) << text << " by " << step;
  if (options.grammar) {
    EXPECT_TRUE(options.grammar->matches(text)) << text;
  }
}

class EachSyntax : public ::testing::TestWithParam<const char*> {};

TEST_P(EachSyntax, IsParsedBackAsItsTemplateWritesIt) {
  const ChatFormat format = format_named(std::string("calls/") + GetParam());
  const OrderedJson calls = OrderedJson::parse(R"([
    {"name": "ferry", "arguments": {"pier": "São \"B\",\n <i>x</i> {'a': 1}\\n ", "seats": 12}},
    {"name": "tide-table.v2", "arguments": {}},
    {"name": "ferry", "arguments": {"late": false, "pier": "007", "note": null, "deck": "7",
                                    "cargo": {"a": [1.5, "x, y", {"b": true}]}}}])");
  const std::string prompt = render_chat(format);
  for (int choice = 1; choice < 32; ++choice) {
    const std::string thought =
        choice % 2 == 1 && format.syntax().can_think() ? "Tide\n\nlow." : "";
    const std::string text = (choice & 2) != 0 || choice < 4 ? "One < two." : "";
    OrderedJson message = {
        {"role", "assistant"}, {"content", text}, {"reasoning_content", thought}};
    std::string expected = fmt::format("{}|{}", thought, text);
    for (size_t index = 0; index < calls.size(); ++index) {
      if ((choice >> (2 + index)) % 2 == 0) continue;
      message["tool_calls"].push_back(
          {{"id", "call_" + std::to_string(index)}, {"function", calls[index]}});
      expected += fmt::format("|{} {}", calls[index]["name"].get<std::string>(),
                              calls[index]["arguments"].dump());
    }
    const std::string whole = render_chat(format, {message});
    ASSERT_TRUE(whole.starts_with(prompt)) << whole;
    const std::string written =
        whole.substr(prompt.size(), whole.rfind("<|im_end|>") - prompt.size());
    expect_parts(format, {.tools = kTools, .holds_calls = true}, written, expected);
    expect_parts(format, {.tools = kTools, .streams_calls = true}, written, expected);
  }
}

TEST_P(EachSyntax, HasAGrammarWhoseEveryTextIsAValidCall) {
  const ChatFormat format = format_named(std::string("calls/") + GetParam());
  const OrderedJsonField schema = OrderedJsonField::parse(R"({"properties": {
    "pier": {"type": "string", "pattern": "^[A-C\"<]\\d$"}, "seats": {"type": "integer", "minimum": 3, "maximum": 40},
    "decks": {"type": "array", "items": {"enum": ["upper", true]}, "maxItems": 2}}, "required": ["pier"]})");
  GenerateOptions options;
  const reply::ReplyParser parser = format.prepare(
      "", {.tools = {{"ferry", schema}}, .must_call = true, .may_call_several = false}, options);
  std::mt19937 random(5);
  for (int trial = 0, finished = 0; finished < 12; ++trial) {
    ASSERT_LT(trial, 400);
    grammar::Automaton automaton(options.grammar->rules());
    std::string text;
    while (!automaton.is_whole() && text.size() < 400) {
      const std::string byte(1, static_cast<char>(random()));
      if (!automaton.allows(byte)) continue;
      automaton.advance(byte);
      text += byte;
    }
    if (!automaton.is_whole()) continue;  // It is lost in thought.
    ++finished;
    const reply::Parts parts = parse_in_steps(parser, text, 1000);
    ASSERT_TRUE(parts.size() == 2 && parts[0].text == "ferry") << text;
    EXPECT_EQ(
        grammar::find_violation(OrderedJson::parse(parts[1].text), schema.json(), schema.json()),
        std::nullopt)
        << text;
  }
}

INSTANTIATE_TEST_SUITE_P(Templates, EachSyntax,
                         ::testing::Values("json_in_tags", "xml_parameters", "keys_and_values",
                                           "typed_parameters", "ids_and_markers",
                                           "numbered_sections", "own_quotes", "python", "channels"),
                         [](const auto& test) { return std::string(test.param); });

TEST(ReplyParser, SeparatesThoughts) {
  expect_parts(format_of("{{ messages[-1].content }}"), {}, " <think>a</think> b ",
               "| <think>a</think> b ");
  const ChatFormat format = format_named("calls/json_in_tags");
  expect_parts(format, {}, "<think>\na\n b\n</think>\n\nc <think> ", "a\n b|c <think> ");
  expect_parts(format, {}, " <thin", "| <thin");
  expect_parts(format_named("calls/xml_parameters"), {}, "cut short</thi", "cut short</thi|");
}

TEST(ReplyParser, AppliesStopsToTheTextAlone) {
  expect_parts(format_named("calls/json_in_tags"), {.tools = kTools, .stops = {"\n\n", "B"}},
               "<think>a\n\nB</think>\n\n<tool_call>{\"name\": \"ferry\", \"arguments\": "
               "{\"pier\": \"B\"}}</tool_call>c \n\nd",
               "a\n\nB|c |ferry {\"pier\":\"B\"}");
}

TEST(ReplyParser, TakesCallsThatDepartFromTheTemplate) {
  const ChatFormat format = format_named("calls/json_in_tags");
  expect_parts(
      format, {.tools = kTools},
      R"(<tool_call>{"name":"f","parameters":{"a":"</tool_call>"}}</tool_call> <tool_call>{"name": "g"}</tool_call>
                  <tool_call>{"arguments": {"b": 1}, "name": "h"}</tool_call><tool_call>{"name": "i", "arguments": {}})",
      R"(||f {"a":"</tool_call>"}|g {}|h {"b":1}|i {})");
  expect_parts(
      format_named("calls/channels"), {.tools = kTools, .holds_calls = true},
      R"(<|channel|>commentary to=functions.ferry <|constrain|>json<|message|>{"pier":"B"})",
      R"(||ferry {"pier":"B"})");
  expect_parts(format_named("calls/python"), {.tools = kTools},
               R"(<|calls|>[ferry(pier='it\'s\n\x41', cargo={'a': (1, None)})])",
               R"(||ferry {"pier":"it's\nA","cargo":{"a":[1,null]}})");
}

TEST(ReplyParser, LeavesAMalformedCallInTheText) {
  const ChatFormat format = format_named("calls/json_in_tags");
  for (const std::string text : {R"(a <tool_call>{"name": </tool_call> b )",
                                 R"(<tool_call>{"name": "f", "arguments": {x}}</tool_call>)",
                                 R"(<tool_call>{"name": "f", "arguments": {"x": )"}) {
    expect_parts(format, {.tools = kTools}, text, "|" + text);
  }
  expect_parts(format, {.tools = kTools},
               R"(<tool_call>{</tool_call><tool_call>{"name": "g"}</tool_call>)",
               "|<tool_call>{</tool_call>|g {}");
}

TEST(ReplyParser, PassesArgumentsOnAsTheyAreWritten) {
  const ChatFormat format = format_named("calls/keys_and_values");
  GenerateOptions options;
  reply::ReplyParser parser = format.prepare("", {.tools = kTools, .streams_calls = true}, options);
  const reply::Parts parts = parser.push("<call>ferry<key>pier</key><value>Nor</");
  ASSERT_EQ(parts.size(), 2);
  EXPECT_EQ(parts[1].text, R"({"pier":"Nor)");
  parser.push("", reply::Ending::cut);
  EXPECT_FALSE(parser.has_called());
}

TEST(ReplyParser, TellsABareCallFromAnAnswerInJson) {
  const ChatFormat format = format_named("templates/headers");
  expect_parts(format, {.tools = kTools}, R"( {"name": "ferry", "parameters": {"x": []}})",
               R"(||ferry {"x":[]})");
  expect_parts(format, {.tools = kTools}, R"({"name": "Ada"})", R"(|{"name": "Ada"})");
  expect_parts(format, {.tools = kTools}, R"(So {"name": "ferry"})", R"(|So {"name": "ferry"})");
}

TEST(ChatFormat, SuppliesWhatATemplateWithNoToolsLacks) {
  const ChatFormat format = format_of(
      "{% for m in messages %}{{ raise_exception('no') if m.role not in ['user', 'assistant'] }}"
      "<{{ m.role }}>{{ m.content }}</turn>{% endfor %}{{ '<assistant>' if add_generation_prompt "
      "}}");
  EXPECT_THAT(format.describe_calls(), ::testing::StartsWith("the generic form"));
  const OrderedJson turns = OrderedJson::parse(R"([
    {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": {"name": "ferry", "arguments": {"pier": "B"}}}]},
    {"role": "tool", "tool_call_id": "1", "content": "Late"}, {"role": "user", "content": "So?"}])");
  const std::string prompt = render_chat(format, turns);
  EXPECT_THAT(prompt,
              ::testing::StartsWith("<user>You can call these functions:\n{\"name\":\"ferry\"}"));
  EXPECT_THAT(prompt,
              ::testing::EndsWith(
                  "Hi</turn><assistant><tool_call>\n{\"name\": \"ferry\", \"arguments\": "
                  "{\"pier\": \"B\"}}\n"
                  "</tool_call></turn><user><tool_response>\nLate\n</tool_response>\nSo?</turn>"));
  GenerateOptions options;
  format.prepare("", {.tools = kTools}, options);
  EXPECT_TRUE(options.grammar->matches("No need."));
  EXPECT_FALSE(
      options.grammar->matches(R"(<tool_call>{"name": "bus", "arguments": {}}</tool_call>)"));
}

}  // namespace
}  // namespace bitlens::testing
