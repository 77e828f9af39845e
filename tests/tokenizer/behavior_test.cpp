// Special tokens, streaming, and bad input. In every fixture, <s> is 1 and </s> is 2.

#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text/json.h"
#include "bitlens/tokenizer.h"
#include "support/errors.h"
#include "support/files.h"
#include "tokenizer/readers/gguf_presets.h"
#include "tokenizer/stages/byte_alphabet.h"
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

/// After four special tokens: a, b, c, a space, "bc", "ab", "cab", "aaa", and one too many.
constexpr std::string_view kHandwrittenTekken = R"({
  "config": {"pattern": " ?[a-c]+", "default_vocab_size": 12, "default_num_special_tokens": 4},
  "vocab": [{"rank": 0, "token_bytes": "YQ=="}, {"rank": 1, "token_bytes": "Yg=="},
            {"rank": 2, "token_bytes": "Yw=="}, {"rank": 3, "token_bytes": "IA=="},
            {"rank": 4, "token_bytes": "YmM="}, {"rank": 5, "token_bytes": "YWI="},
            {"rank": 6, "token_bytes": "Y2Fi"}, {"rank": 7, "token_bytes": "YWFh"},
            {"rank": 8, "token_bytes": "YWJj"}]})";

class TokenizerFolder : public ::testing::Test {
 protected:
  Tokenizer load() const { return Tokenizer::load(folder.path()); }

  void copy_in(const std::string& name) const {
    folder.write(std::filesystem::path(name).filename().string(), fixture_bytes(name));
  }

  /// Writes a fixture's tokenizer.json as vocab.json and merges.txt, and returns its added tokens.
  Json write_vocab_and_merges(const std::string& name) const {
    const Json whole = parse_json(fixture_bytes(name + "/tokenizer.json"));
    std::string merges = "#version: 0.2\r\n";
    for (const Json& merge : whole["model"]["merges"]) {
      merges += merge.is_string() ? merge.get<std::string>()
                                  : merge[0].get<std::string>() + " " + merge[1].get<std::string>();
      merges += " \r\n\t\r\n ";  // As an editor may leave them.
    }
    folder.write("vocab.json", whole["model"]["vocab"].dump());
    folder.write("merges.txt", merges);
    Json added = Json::object();
    for (const Json& token : whole["added_tokens"]) added[token["id"].dump()] = token;
    return added;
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

TEST_F(TokenizerFolder, ConfigDecidesWhichEndsAreAddedUnlessThereIsATokenizerJson) {
  copy_in("sp-bpe/tokenizer.model");
  folder.write("special_tokens_map.json", R"({"eos_token": {"content": "</s>"}})");
  folder.write("tokenizer_config.json", R"({"add_bos_token": false, "add_eos_token": true})");
  EXPECT_THAT(load().encode(""), ElementsAre(2));
  copy_in("llama3/tokenizer.json");
  EXPECT_THAT(load().encode(""), ElementsAre(1));

  copy_in("gpt2/tokenizer.json");
  folder.write("tokenizer_config.json", R"({"add_bos_token": true, "bos_token": "<s>"})");
  EXPECT_THAT(load().encode(""), IsEmpty());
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

TEST_F(TokenizerFolder, VocabAndMergesSayWhatTokenizerJsonSays) {
  const Json answers = read_json_object(fixture("tokenizer/answers.json"));
  for (const auto& [name, kind] : {std::pair{"qwen2", "Qwen2Tokenizer"},
                                   {"gpt2", "GPT2TokenizerFast"},
                                   {"neox", "GPTNeoXTokenizer"}}) {
    const Json config = {{"tokenizer_class", kind},
                         {"add_prefix_space", name == std::string_view("neox")},
                         {"added_tokens_decoder", write_vocab_and_merges(name)}};
    folder.write("tokenizer_config.json", config.dump());
    const Tokenizer tokenizer = load();
    for (size_t i = 0; i < answers["texts"].size(); ++i) {
      const auto ids = answers["of"][name]["parsed"][i].get<std::vector<Token>>();
      EXPECT_EQ(tokenizer.encode(answers["texts"][i].get<std::string>()), ids)
          << name << ", text " << i;
      EXPECT_EQ(tokenizer.decode(ids), answers["of"][name]["decoded"][i].get<std::string>());
    }
  }
}

TEST_F(TokenizerFolder, VocabAndMergesTakeTheirAddedTokens) {
  write_vocab_and_merges("qwen2");
  folder.write("config.json", R"({"model_type": "qwen2"})");
  folder.write("added_tokens.json", R"({"<box>": 900, "<ref>": 901, "<|endoftext|>": 902})");
  folder.write("special_tokens_map.json", R"({"additional_special_tokens": ["<ref>"]})");
  const Tokenizer tokenizer = load();
  const std::vector<Token> ids = tokenizer.encode("<box><ref><|endoftext|>");
  EXPECT_THAT(ids, ElementsAre(900, 901, 902));
  EXPECT_EQ(tokenizer.decode(ids), "<box>");
  EXPECT_EQ(tokenizer.eos(), 902);
}

TEST_F(TokenizerFolder, NamesWhatIsWrongInVocabAndMerges) {
  write_vocab_and_merges("gpt2");
  EXPECT_THAT(loading(), FailsWith("tokenizer_config.json", "tokenizer_class"));
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "CLIPTokenizer"})");
  EXPECT_THAT(loading(), FailsWith("tokenizer_config.json", "CLIPTokenizer"));
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "GPT2Tokenizer"})");
  for (const char* merges : {"", "alone", "no such"}) {
    folder.write("merges.txt", merges);
    EXPECT_THAT(loading(), FailsWith("merges.txt"));
  }
  folder.write("vocab.json", R"({"a": 0, "b": 0})");
  EXPECT_THAT(loading(), FailsWith("vocab.json", "two tokens"));
}

TEST_F(TokenizerFolder, TekkenMergesByRankAfterItsSpecialTokens) {
  folder.write("tekken.json", kHandwrittenTekken);
  const Tokenizer tokenizer = load();
  const std::vector<Token> ids = tokenizer.encode("abc cab[INST]aaa");
  EXPECT_THAT(ids, ElementsAre(1, 4, 8, 7, 10, 3, 11));
  EXPECT_EQ(tokenizer.decode(ids), "abc cabaaa");
  EXPECT_EQ(tokenizer.size(), 12);
  EXPECT_THAT(tokenizer.stop_tokens(), ElementsAre(2));

  Json listing = parse_json(kHandwrittenTekken);
  listing["special_tokens"] = parse_json(R"([{"rank": 0, "token_str": "<s>"},
    {"rank": 1, "token_str": "</s>"}, {"rank": 2, "token_str": "[THINK]"}])");
  folder.write("tekken.json", listing.dump());
  EXPECT_THAT(load().encode("[THINK]<SPECIAL_3>"), ElementsAre(0, 2, 3));
}

TEST_F(TokenizerFolder, AReplyInChannelsGoesOnAfterTheFirst) {
  Json file = parse_json(fixture_bytes("gpt2/tokenizer.json"));
  const auto add = [&](int id, const char* spelling) {
    file["added_tokens"].push_back({{"id", id}, {"content", spelling}, {"special", true}});
    folder.write("tokenizer.json", file.dump());
  };
  add(2000, "<|end|>");
  EXPECT_EQ(load().stop_tokens(), std::vector<Token>({2000}));
  add(2001, "<|return|>");
  add(2002, "<|call|>");
  EXPECT_EQ(load().stop_tokens(), std::vector<Token>({2001, 2002}));
}

TEST_F(TokenizerFolder, NamesWhatIsWrongInTekken) {
  const auto loading_edited = [&](std::string_view from, std::string_view to) {
    std::string content(kHandwrittenTekken);
    folder.write("tekken.json", content.replace(content.find(from), from.size(), to));
    return loading();
  };
  EXPECT_THAT(loading_edited("YmM=", "Ym!="), FailsWith("tekken.json", "vocab[4]", "base64"));
  EXPECT_THAT(loading_edited("YmM=", "YmM"), FailsWith("tekken.json", "vocab[4]", "base64"));
  EXPECT_THAT(loading_edited(": 12", ": 99"), FailsWith("tekken.json", "at least 95"));
  EXPECT_THAT(loading_edited(": 5", ": 6"), FailsWith("tekken.json", "vocab[5].rank"));
}

TEST(GgufPresets, SplitAsTheirModelsDo) {
  struct Case {
    const char* name;
    const char* text;
    const char* words;
  };
  for (const Case& known :
       std::vector<Case>{{"afmoe", "a 1234567", "a| |1|234|567|"},
                         {"bloom", "It's 12, no", "It's| 12|,| no|"},
                         {"chameleon", "a      b!?", "a|    |  |b|!|?|"},
                         {"deepseek-llm", "a  1234 b!  ", "a|  |1234| b|!|  |"},
                         {"deepseek-v3", "1234 .ab.cd你好", "123|4| .|ab|.cd|你好|"},
                         {"exaone-moe", "a b c, d", "a b c|,| d|"},
                         {"falcon", "a`b 12345", "a|`|b| |123|45|"},
                         {"flint", "aB's 1234", "a|B's| |123|4|"},
                         {"jais-2", "a       b", "a|    |  | b|"},
                         {"k2-horizon", "a\u200cb 1234", "a\u200cb| |123|4|"},
                         {"kimi-k2", "aB你好。c", "a|B|你好|。c|"},
                         {"laguna", "a.\n\nb", "a|.|\n\n|b|"},
                         {"minicpm5", "a  1234", "a|  |123|4|"},
                         {"seed-coder", "a.\n12", "a|.|\n|1|2|"},
                         {"spark2_5", "a.\n\n12", "a|.|\n|\n|1|2|"},
                         {"superbpe", "a b 1234567", "a b |1|234|567|"},
                         {"tekken-num3", "aB 12345678", "a|B| |12|345|678|"},
                         {"ufakzeka", "Ali'den", "Ali|'den|"},
                         {"viking", "a b12", "a| b|1|2|"},
                         {"youtu", "aB你好12", "a|B|你好|1|2|"},
                         {"zonos3", "a b, c!! 1234", "a b, c|!!| |123|4|"}}) {
    const GgufPreset* preset = find_gguf_preset(known.name);
    ASSERT_NE(preset, nullptr) << known.name;
    std::string words;
    for (const Word& word : pre_tokenize(preset->steps(), {known.text, true})) {
      words += from_byte_alphabet(word.text).value_or("?") + "|";
    }
    EXPECT_EQ(words, known.words) << known.name;
  }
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
      {R"("NFC")", R"("Nmt")", "Nmt"},
      {R"("Split")", R"("UnicodeScripts")", "pre_tokenizer.pretokenizers[0].type"},
      {R"("Isolated")", R"("Sideways")", "Sideways"},
      {R"("BPE")", R"("WordLevel")", "WordLevel"},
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
  EXPECT_THAT(loading_edited("gpt2", "rwkv"), FailsWith("model.gguf", "ggml.model", "rwkv"));
  EXPECT_THAT(loading_edited("merges", "absent"), FailsWith("model.gguf", "ggml.merges"));
}

}  // namespace
}  // namespace bitlens::testing
