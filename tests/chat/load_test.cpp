#include <gtest/gtest.h>

#include "bitlens/chat.h"
#include "support/errors.h"
#include "support/files.h"

namespace bitlens {
namespace {

using testing::FailsWith;

class ChatLoad : public ::testing::Test {
 protected:
  ChatTemplate load() const { return ChatTemplate::load(folder_.path()).value(); }

  testing::TemporaryFolder folder_;
};

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string sized_text(const std::string& text) { return bytes_of<uint64_t>(text.size()) + text; }

/// A GGUF file with the tokens <a> and <b>, of which BOS is the second, and `text` under `key`.
std::string gguf_with(const std::string& key, const std::string& text, uint32_t eos_id = 0) {
  const std::string integer_type = bytes_of<uint32_t>(4);
  const std::string string_type = bytes_of<uint32_t>(8);
  const std::string array_type = bytes_of<uint32_t>(9);
  std::string file = "GGUF" + bytes_of<uint32_t>(3) + bytes_of<uint64_t>(0) + bytes_of<uint64_t>(4);
  file += sized_text(key) + string_type + sized_text(text);
  file += sized_text("tokenizer.ggml.tokens") + array_type + string_type + bytes_of<uint64_t>(2);
  file += sized_text("<a>") + sized_text("<b>");
  file += sized_text("tokenizer.ggml.bos_token_id") + integer_type + bytes_of<uint32_t>(1);
  file += sized_text("tokenizer.ggml.eos_token_id") + integer_type + bytes_of(eos_id);
  return file;
}

TEST_F(ChatLoad, ReadsGgufWithSpellingsFromItsVocabulary) {
  const auto file =
      folder_.write("m.gguf", gguf_with("tokenizer.chat_template", "{{ bos_token ~ eos_token }}"));
  EXPECT_EQ(ChatTemplate::load(file).value().render({}), "<b><a>");
}

TEST_F(ChatLoad, ReadsBothSpellingsOfTheSeparatorsKey) {
  for (const char* key :
       {"tokenizer.ggml.separator_token_id", "tokenizer.ggml.seperator_token_id"}) {
    std::string content = gguf_with("tokenizer.chat_template", "{{ sep_token }}");
    const std::string bos_key = sized_text("tokenizer.ggml.bos_token_id");
    content.replace(content.find(bos_key), bos_key.size(), sized_text(key));
    EXPECT_EQ(ChatTemplate::load(folder_.write("m.gguf", content)).value().render({}), "<b>");
  }
}

TEST_F(ChatLoad, RejectsATokenOutsideTheVocabulary) {
  const auto file = folder_.write("m.gguf", gguf_with("tokenizer.chat_template", "x", 7));
  EXPECT_THAT([&] { ChatTemplate::load(file); }, FailsWith("m.gguf", "eos_token_id is 7"));
}

TEST_F(ChatLoad, GivesNothingForAModelWithoutATemplate) {
  EXPECT_FALSE(ChatTemplate::load(folder_.path()));
  folder_.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_FALSE(ChatTemplate::load(folder_.path()));
  EXPECT_FALSE(ChatTemplate::load(folder_.write("m.gguf", gguf_with("general.name", "m"))));
  EXPECT_THAT([&] { ChatTemplate::load(folder_.path() / "absent"); }, FailsWith("absent"));
}

TEST_F(ChatLoad, PrefersTheJinjaFileThenTheJsonFileThenTheConfig) {
  folder_.write("tokenizer_config.json", R"({"chat_template": "config", "bos_token": "<s>"})");
  EXPECT_EQ(load().render({}), "config");
  folder_.write("chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(load().render({}), "json");
  folder_.write("chat_template.jinja", "{{ bos_token }}jinja\n");
  EXPECT_EQ(load().render({}), "<s>jinja");
}

TEST_F(ChatLoad, ReadsSpecialTokensInEveryForm) {
  folder_.write("chat_template.jinja",
                "{{ bos_token }} {{ eos_token }} {{ pad_token is defined }}");
  folder_.write("special_tokens_map.json", R"({"bos_token": "<old>", "eos_token": "</s>"})");
  folder_.write(
      "tokenizer_config.json",
      R"({"added_tokens_decoder": {}, "bos_token": {"content": "<s>"}, "pad_token": null})");
  EXPECT_EQ(load().render({}), "<s> </s> False");
  folder_.write("tokenizer_config.json", R"({"bos_token": "<s>"})");
  EXPECT_EQ(load().render({}), "<old> </s> False");
}

TEST_F(ChatLoad, ChoosesAmongNamedTemplates) {
  folder_.write("tokenizer_config.json", R"({"chat_template": [
      {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]})");
  EXPECT_EQ(load().render({}), "plain");
  EXPECT_EQ(load().render_json(R"({"tools": [{}]})"), "tools");
  folder_.write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": ""}]})");
  EXPECT_THAT([&] { load(); }, FailsWith("tokenizer_config.json", "'default'"));
}

TEST_F(ChatLoad, NeverSubstitutesForABrokenTemplate) {
  folder_.write("tokenizer_config.json", R"({"chat_template": "sound"})");
  folder_.write("chat_template.json", R"({"chat_template": 3})");
  EXPECT_THAT([&] { load(); }, FailsWith("chat_template.json", "a string", "found 3"));
  folder_.write("chat_template.jinja", "\n{{ messages | shout }}");
  EXPECT_THAT([&] { load(); }, FailsWith("chat_template.jinja", "line 2", "filter 'shout'"));
}

}  // namespace
}  // namespace bitlens
