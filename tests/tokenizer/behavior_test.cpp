// Special tokens, streaming, and bad input. In every fixture, <s> is 1 and </s> is 2.

#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text/json.h"
#include "bitlens/tokenizer.h"
#include "support/errors.h"
#include "support/files.h"
#include "tokenizer/stages/normalizers.h"

namespace bitlens::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Tokenizer load_fixture(const std::string& name) {
  return Tokenizer::load(fixture("tokenizer/" + name));
}

std::string fixture_bytes(const std::string& name) {
  return read_file(fixture("tokenizer/" + name));
}

/// A fixture's content with the first `from` replaced.
std::string edited_fixture(const std::string& name, std::string_view from, std::string_view to) {
  std::string content = fixture_bytes(name);
  return content.replace(content.find(from), from.size(), to);
}

/// A byte-level tokenizer in which the euro sign is token 0, bytes E2 82, and then token 1, AC.
constexpr std::string_view kHandwrittenJson = R"({
  "model": {"type": "BPE", "vocab": {"âĤ": 0, "¬": 1, "a": 2}, "merges": []},
  "added_tokens": [{"id": 3, "content": "<|im_end|>", "special": false}],
  "decoder": {"type": "ByteLevel"}})";

class TokenizerFolder : public ::testing::Test {
 protected:
  Tokenizer load() const { return Tokenizer::load(folder.path()); }

  void copy_in(const std::string& name) const {
    folder.write(std::filesystem::path(name).filename().string(), fixture_bytes(name));
  }

  auto loading() const {
    return [this] { load(); };
  }

  TemporaryFolder folder;
};

TEST(SpecialTokens, AddsExactlyOneBos) {
  for (const char* name : {"llama3", "mistral", "sp-bpe", "llama.gguf", "llama-bpe.gguf"}) {
    const Tokenizer tokenizer = load_fixture(name);
    EXPECT_EQ(tokenizer.bos(), 1) << name;
    for (const char* text : {"the rain", "<s>the rain"}) {
      const std::vector<Token> ids = tokenizer.encode(text);
      EXPECT_EQ(ids.front(), 1) << name;
      EXPECT_EQ(std::ranges::count(ids, 1), 1) << name;
    }
  }
}

TEST(SpecialTokens, AreShownOnlyOnRequest) {
  const Tokenizer tokenizer = load_fixture("llama-bpe.gguf");
  const std::vector<Token> ids = tokenizer.encode("the rain</s>");
  EXPECT_EQ(tokenizer.decode(ids), "the rain");
  EXPECT_EQ(tokenizer.decode(ids, true), "<s>the rain</s>");
  EXPECT_THAT(tokenizer.stop_tokens(), ElementsAre(2));
}

TEST_F(TokenizerFolder, ConfigDecidesWhichEndsAreAdded) {
  copy_in("llama3/tokenizer.json");
  folder.write("special_tokens_map.json", R"({"eos_token": {"content": "</s>"}})");
  folder.write("tokenizer_config.json", R"({"add_bos_token": false, "add_eos_token": true})");
  EXPECT_THAT(load().encode(""), ElementsAre(2));

  copy_in("gpt2/tokenizer.json");
  folder.write("tokenizer_config.json", R"({"add_bos_token": true, "bos_token": "<s>"})");
  EXPECT_THAT(load().encode(""), ElementsAre(1));
}

TEST_F(TokenizerFolder, EveryListedEosStopsAReply) {
  copy_in("gpt2/tokenizer.json");
  folder.write("generation_config.json", R"({"eos_token_id": [2, 7]})");
  folder.write("config.json", R"({"text_config": {"bos_token_id": 1, "eos_token_id": 9}})");
  EXPECT_THAT(load().stop_tokens(), ElementsAre(2, 7, 9));
  EXPECT_EQ(load().eos(), 2);
  EXPECT_EQ(load().bos(), 1);
}

TEST_F(TokenizerFolder, AKnownEndOfTurnStopsAReplyAndIsHidden) {
  folder.write("tokenizer.json", kHandwrittenJson);
  EXPECT_THAT(load().stop_tokens(), ElementsAre(3));
  EXPECT_EQ(TextStream(load()).push(3), "");
}

TEST_F(TokenizerFolder, ConfigAddsTokensToSentencePiece) {
  copy_in("sp-bpe/tokenizer.model");
  folder.write("added_tokens.json", R"({"<extra>": 401})");
  folder.write("tokenizer_config.json", R"({"legacy": false, "added_tokens_decoder": {
    "400": {"content": "<|user|>", "special": true, "rstrip": true, "normalized": true}}})");
  const Tokenizer tokenizer = load();
  EXPECT_THAT(tokenizer.encode("<|user|>\n <extra>"), ElementsAre(1, 400, 401));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("the</s>the"), true), "<s> the</s>the");
}

TEST_F(TokenizerFolder, StreamHoldsBackHalfAEuroSign) {
  folder.write("tokenizer.json", kHandwrittenJson);
  TextStream stream(load());
  EXPECT_EQ(load().piece(0), "\xE2\x82");
  EXPECT_EQ(stream.push(0), "");
  EXPECT_EQ(stream.push(1), "€");
  EXPECT_EQ(stream.finish(), "");
}

TEST_F(TokenizerFolder, StreamReplacesWhatCannotBecomeACharacter) {
  folder.write("tokenizer.json", kHandwrittenJson);
  TextStream stream(load());
  EXPECT_EQ(stream.push(1), "\uFFFD");
  EXPECT_EQ(stream.push(0), "");
  EXPECT_EQ(stream.push(2), "\uFFFDa");
  EXPECT_EQ(stream.push(0), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

TEST(Streaming, DropsTheAddedSpaceOnlyAtTheStartOfAText) {
  const Tokenizer tokenizer = load_fixture("llama.gguf");
  const Token word = tokenizer.encode("the").at(1);
  EXPECT_EQ(TextStream(tokenizer).push(word), " the");
  EXPECT_EQ(TextStream(tokenizer, true).push(word), "the");
}

TEST(BadInput, InvalidUtf8IsReadAsReplacementCharacters) {
  for (const char* name : {"qwen2", "llama.gguf", "helium"}) {
    const Tokenizer tokenizer = load_fixture(name);
    // A stray byte, an overlong form, a surrogate, and a character that is cut short.
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("\xFF|\xC0\x80|\xED\xA0\x80|\xF0\x9F\x99")),
              "\uFFFD|\uFFFD\uFFFD|\uFFFD\uFFFD\uFFFD|\uFFFD");
  }
}

TEST(BadInput, PaddingIdsHaveNoTextAndNegativeIdsFail) {
  const Tokenizer tokenizer = load_fixture("gpt2");
  EXPECT_THAT(tokenizer.piece(static_cast<Token>(tokenizer.size())), IsEmpty());
  EXPECT_THAT([&] { tokenizer.piece(-1); }, FailsWith("-1"));
}

TEST_F(TokenizerFolder, NamesWhatIsWrongInTokenizerJson) {
  struct Edit {
    std::string_view from;
    std::string_view to;
    std::string complaint;
  };
  const std::vector<Edit> edits = {
      {R"("NFC")", R"("BertNormalizer")", "BertNormalizer"},
      {R"("Split")", R"("UnicodeScripts")", "pre_tokenizer.pretokenizers[0].type"},
      {R"("Isolated")", R"("Sideways")", "Sideways"},
      {R"("BPE")", R"("WordPiece")", "WordPiece"},
      {R"("dropout":null)", R"("dropout":0.1)", "dropout"},
      {R"("end_of_word_suffix":null)", R"("end_of_word_suffix":"</w>")", "end_of_word_suffix"},
      {R"("post_processor":null)", R"("post_processor":{"type":"Roberta"})", "Roberta"},
      {R"("Regex":")", R"("Regex":"()", "regular expression"},
      {R"("Regex":")", R"("Regex":"[a[b]])", "nested"},
      {R"("merges":[)", R"("merges":[["no","such"],)", "not in the vocabulary"},
      {R"("merges":[)", R"("merges":[["a"],)", "model.merges"},
      {R"("vocab":{)", R"("vocab":{"x":"y",)", "model.vocab"},
      {R"("vocab":{)", R"("vocab":{"twin":5,)", "two tokens"},
      {R"("vocab":{)", R"("vocab":{"far":99999999999,)", "99999999999"},
      {R"("id":0)", R"("id":"0")", "expected an integer"},
      {R"("version")", "version", "invalid JSON"},
  };
  for (const Edit& edit : edits) {
    folder.write("tokenizer.json", edited_fixture("qwen2/tokenizer.json", edit.from, edit.to));
    EXPECT_THAT(loading(), FailsWith("tokenizer.json", edit.complaint));
  }
}

TEST_F(TokenizerFolder, BoundsWhatItsStepsMayDo) {
  const auto encoding = [&](const char* stage, const char* list, const char* step, size_t count) {
    Json whole = parse_json(kHandwrittenJson);
    whole[stage] = {{"type", "Sequence"}, {list, Json(count, parse_json(step))}};
    folder.write("tokenizer.json", whole.dump());
    return [this] { load().encode("a\u00e9"); };
  };
  const char* doubling = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})";
  EXPECT_NO_THROW(encoding("normalizer", "normalizers", doubling, 5)());
  EXPECT_THAT(encoding("normalizer", "normalizers", doubling, 60), FailsWith("64 times as long"));
  EXPECT_THAT(encoding("pre_tokenizer", "pretokenizers", R"({"type": "ByteLevel"})", 60),
              FailsWith("64 times as long"));
  EXPECT_THAT(encoding("normalizer", "normalizers", R"({"type": "NFC"})", 257),
              FailsWith("at most 256 steps"));
  const Json framing = {{"type", "TemplateProcessing"},
                        {"single", Json(20, parse_json(R"({"SpecialToken": {"id": "x"}})"))},
                        {"special_tokens", {{"x", {{"ids", std::vector(20, 2)}}}}}};
  EXPECT_THAT(encoding("post_processor", "processors", framing.dump().c_str(), 1),
              FailsWith("more than 256 tokens"));
}

TEST(Normalizers, SortAnyNumberOfMarks) {
  std::string above;
  std::string below;
  for (int count = 0; count < 200'000; ++count) {
    above += "\u0301";
    below += "\u0316";
  }
  const std::string text = "a" + above + below;
  EXPECT_TRUE(unicode_normalizer(UnicodeForm::nfd)(text) == "a" + below + above);
  EXPECT_TRUE(unicode_normalizer(UnicodeForm::nfc)(text) == "\u00e1" + below + above.substr(2));
}

TEST_F(TokenizerFolder, NamesAMissingOrBrokenFile) {
  EXPECT_THAT(loading(), FailsWith(folder.path().string(), "tokenizer.json"));
  folder.write("tokenizer.model", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(loading(), FailsWith("tokenizer.model", "git-LFS"));

  copy_in("gpt2/tokenizer.json");
  folder.write("generation_config.json", R"({"eos_token_id": "two"})");
  EXPECT_THAT(loading(), FailsWith("generation_config.json", "eos_token_id"));
  folder.write("tokenizer_config.json", R"({"eos_token": "<nowhere>"})");
  EXPECT_THAT(loading(), FailsWith("tokenizer_config.json", "<nowhere>"));
}

TEST_F(TokenizerFolder, RefusesASentencePieceModelThatIsCutShort) {
  const std::string whole = fixture_bytes("sp-unigram/tokenizer.model");
  for (size_t size = 0; size < whole.size(); size += 7) {
    folder.write("tokenizer.model", whole.substr(0, size));
    EXPECT_THAT(loading(), FailsWith("tokenizer.model")) << size;
  }
}

TEST_F(TokenizerFolder, RefusesMalformedProtobuf) {
  const std::string whole = fixture_bytes("sp-unigram/tokenizer.model");
  // A tag is a field's number times 8, plus its wire type.
  for (const std::string& ending : std::vector<std::string>{
           "\x08\x01",                       // The pieces as an integer.
           "\x0a\x02\x10\x01",               // A piece's score as an integer.
           "\x0a\x02\x15\x01",               // A score of one byte.
           "\x0a\xff\xff\xff\xff\x0f",       // A piece of 4 GB.
           "\x02\x01x",                      // Field 0.
           "\x0f",                           // Wire type 7.
           std::string(11, '\xff') + "\x01"  // A tag of twelve bytes.
       }) {
    folder.write("tokenizer.model", whole + ending);
    EXPECT_THAT(loading(), FailsWith("tokenizer.model", "invalid protobuf"));
  }
}

TEST_F(TokenizerFolder, NamesWhatIsUnknownInGguf) {
  const auto loading_edited = [&](std::string_view from, std::string_view to) {
    const auto path = folder.write("model.gguf", edited_fixture("qwen2.gguf", from, to));
    return [path] { Tokenizer::load(path); };
  };
  EXPECT_THAT(loading_edited("qwen2", "other"), FailsWith("model.gguf", "ggml.pre", "other"));
  EXPECT_THAT(loading_edited("gpt2", "bert"), FailsWith("model.gguf", "ggml.model", "bert"));
  EXPECT_THAT(loading_edited("merges", "absent"), FailsWith("model.gguf", "ggml.merges"));
}

}  // namespace
}  // namespace bitlens::testing
