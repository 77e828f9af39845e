#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <thread>
#include <vector>

#include "base/files.h"
#include "base/text/json.h"
#include "bitlens/chat.h"
#include "support/errors.h"
#include "support/files.h"

namespace bitlens {
namespace {

using testing::FailsWith;

/// `expected` is jinja2's output, or null where it fails.
void expect_as_jinja2(const std::string& source, const std::string& variables,
                      const Json& expected) {
  try {
    const std::string output = ChatTemplate(source).render_json(variables);
    ASSERT_FALSE(expected.is_null()) << "expected an error, found " << output;
    EXPECT_EQ(output, expected.get<std::string>());
  } catch (const Error& error) {
    EXPECT_TRUE(expected.is_null()) << error.what();
  }
}

auto rendering(const std::string& source) {
  return [source] { return ChatTemplate(source).render({}); };
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

TEST(ChatRender, SnippetsMatchJinja2) {
  const Json cases = read_json_object(testing::fixture("chat/expected.json"));
  ASSERT_FALSE(cases.at("snippets").empty());
  for (const auto& snippet : cases.at("snippets").items()) {
    SCOPED_TRACE(snippet.key());
    expect_as_jinja2(snippet.key(), cases.at("snippet_variables"), snippet.value());
  }
}

TEST(ChatRender, WholeTemplatesMatchJinja2) {
  const Json cases = read_json_object(testing::fixture("chat/expected.json"));
  ASSERT_FALSE(cases.at("templates").empty());
  for (const auto& file : cases.at("templates").items()) {
    const std::string source = read_file(testing::fixture("chat/templates") / file.key());
    for (const auto& chat : file.value().items()) {
      SCOPED_TRACE(file.key() + ", " + chat.key());
      expect_as_jinja2(source, cases.at("conversations").at(chat.key()), chat.value());
    }
  }
}

TEST(ChatRender, WalksMessagesBackwards) {
  const ChatTemplate chat(
      "{{ bos_token }}{% for m in messages[::-1] %}{{ m.role }}:{{ m.content + eos_token }}"
      "{% endfor %}{{ '>' if add_generation_prompt }}",
      "<s>", "</s>");
  const std::vector<Message> messages = {{"user", "a"}, {"assistant", "b"}};
  EXPECT_EQ(chat.render(messages), "<s>assistant:b</s>user:a</s>>");
  EXPECT_EQ(chat.render(messages, false), "<s>assistant:b</s>user:a</s>");
}

TEST(ChatRender, KeepsBytesThatAreNotUtf8) {
  const std::vector<Message> messages = {{"user", " a\xE2\x82 "}};
  EXPECT_EQ(ChatTemplate("{{ messages[0].content | trim | upper }}").render(messages), "A\xE2\x82");
}

TEST(ChatRender, ThreadsShareATemplate) {
  const ChatTemplate chat(
      "{% set ns = namespace(text='') %}{% for i in range(500) %}"
      "{% set ns.text = ns.text + messages[0].content %}{% endfor %}{{ ns.text }}");
  const auto check = [&](const std::string& content) {
    EXPECT_EQ(chat.render(std::vector<Message>{{"user", content}}), repeated(content, 500));
  };
  std::thread other(check, "a");
  check("b");
  other.join();
}

TEST(ChatErrors, NameTheCauseAndTheLine) {
  EXPECT_THAT([] { return ChatTemplate("\n{{ 1 | shout }}"); }, FailsWith("line 2", "'shout'"));
  EXPECT_THAT(rendering("{% if true %}\n\n{{ 1 | shout }}{% endif %}"),
              FailsWith("line 3", "unknown filter 'shout'"));
  EXPECT_THAT(rendering("{{ 1 is loud }}"), FailsWith("line 1", "unknown test 'loud'"));
  EXPECT_THAT(rendering("a\n{% include 'other' %}"), FailsWith("line 2", "'include'"));
  EXPECT_THAT(rendering("{% for m in messages %}"), FailsWith("'endfor'"));
  EXPECT_THAT(rendering("{#\n#}\n{{ absent.role }}"), FailsWith("line 3", "'absent' is undefined"));
  EXPECT_THAT(rendering("{{ raise_exception('No system role') }}"), FailsWith("No system role"));
  EXPECT_THAT(rendering("{{ messages.append(1) }}"), FailsWith("may not change", "append"));
}

TEST(ChatRender, TakesARepeatedKeysFirstPlaceAndLastValue) {
  EXPECT_EQ(ChatTemplate("{{ x }}").render_json(R"({"x": {"b": 1, "a": [-1, null], "b": 2.5}})"),
            "{'b': 2.5, 'a': [-1, None]}");
}

TEST(ChatErrors, VariablesMustBeAJsonObject) {
  EXPECT_THAT([] { ChatTemplate("").render_json("[]"); }, FailsWith("expected a JSON object"));
  EXPECT_THAT([] { ChatTemplate("").render_json("{"); }, FailsWith("invalid JSON"));
}

TEST(ChatErrors, ATruncatedTemplateFailsCleanly) {
  const std::string source =
      R"({% macro f(a, b=1.5e+3) %}{# c #}{% raw %}{{{% endraw %}{{ {'\u00e9\n': [a[1:], (b,)]} }})"
      R"({% for x, y in a if x is not in b %}{{- x | join(d="é") -}}{% endfor %}{% endmacro %})";
  EXPECT_EQ(rendering(source)(), "");
  for (size_t length = 2; length < source.size(); ++length) {
    EXPECT_THAT(rendering(source.substr(0, length)), FailsWith("line 1")) << length;
  }
}

TEST(ChatLimits, BoundNestingInTheSource) {
  for (const char* opening :
       {"(", "[", "-", "not ", "1 + ", "a.", "f(", "1 if 1 else ", "1 is eq["}) {
    EXPECT_THAT(rendering("{{ " + repeated(opening, 5000) + "a }}"), FailsWith("deep")) << opening;
  }
  EXPECT_THAT(rendering(repeated("{% if true %}", 5000)), FailsWith("deep"));
  EXPECT_THAT(rendering(std::string(2 << 20, 'a')), FailsWith("at most"));
}

TEST(ChatLimits, BoundRecursion) {
  EXPECT_THAT(rendering("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), FailsWith("deep"));
  EXPECT_THAT(rendering("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
              FailsWith("deep"));
  EXPECT_THAT(rendering("{{ 'a' | map(*['map'] * 9999) | list }}"), FailsWith("deep"));
  EXPECT_THAT(rendering("{% set ns = namespace(v=[]) %}"
                        "{% for i in range(9999) %}{% set ns.v = [ns.v] %}{% endfor %}"),
              FailsWith("deep"));
}

TEST(ChatLimits, ALongChainOfNamespacesIsFreed) {
  EXPECT_EQ(rendering("{% set ns = namespace(v=none) %}{% for i in range(100000) %}"
                      "{% set ns.v = namespace(v=ns.v, cycle=ns) %}{% endfor %}done")(),
            "done");
}

TEST(ChatLimits, BoundWork) {
  EXPECT_THAT(rendering("{% set r = range(99999) %}{% for i in r %}{% for j in r %}"
                        "{% endfor %}{% endfor %}"),
              FailsWith("too much work"));
  // Small in memory, but with 2^60 leaves to compare.
  EXPECT_THAT(rendering("{% set ns = namespace(v='a' * 999) %}{% for i in range(60) %}"
                        "{% set ns.v = [ns.v, ns.v] %}{% endfor %}{{ ns.v == ns.v }}"),
              FailsWith("too much work"));
}

TEST(ChatLimits, BoundSizes) {
  for (const char* source :
       {"{{ 'ab' * 2 ** 62 }}", "{{ [1] * 2 ** 40 }}", "{{ [1] | tojson(indent=2 ** 40) }}",
        "{% set s = 'a' * 99999 %}{% for i in range(999) %}{{ s }}{% endfor %}"}) {
    EXPECT_THAT(rendering(source), FailsWith("larger than 64 MiB")) << source;
  }
  EXPECT_THAT(rendering("{{ '%999999999d' % 1 }}"), FailsWith("unsupported format"));
  EXPECT_THAT(rendering("{{ 2 ** 64 }}"), FailsWith("64 bits"));
  EXPECT_THAT(rendering("{{ (-9223372036854775807 - 1) // -1 }}"), FailsWith("64 bits"));
}

}  // namespace
}  // namespace bitlens
