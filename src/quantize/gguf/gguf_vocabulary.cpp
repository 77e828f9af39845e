#include "quantize/gguf/gguf_vocabulary.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "bitlens/tokenizer.h"
#include "chat/template_files.h"
#include "families/gguf/writing.h"
#include "tokenizer/readers/folder_reader.h"
#include "tokenizer/readers/gguf_presets.h"
#include "tokenizer/readers/json_document.h"
#include "tokenizer/readers/merges_reader.h"
#include "tokenizer/readers/sentencepiece_reader.h"

namespace bitlens {
namespace {

namespace fs = std::filesystem;

/// Every way of splitting text that GGUF has a name for splits this differently.
constexpr std::string_view kSplitSample =
    "It's HE'LL say: camelCase ABCdef, 1234567 or 3.14e10!\r\n\n  x = (a+b)/\n\t$5 nai\u0308ve "
    "\u0928\u092e\u0938\u094d\u0924\u0947 \u4f60\u597d\u4e16\u754c\u3002 \ud55c\uad6d \U0001f600   "
    "end  ";

std::string vocabulary_key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }

std::vector<std::string> split_sample(const std::vector<PreTokenizer>& steps) {
  std::vector<std::string> words;
  for (const Word& word : pre_tokenize(steps, {std::string(kSplitSample), true}))
    words.push_back(word.text);
  return words;
}

std::string_view name_of_splitting(const TokenizerDefinition& definition, bool whole_words) {
  const std::vector<std::string> words = split_sample(definition.pre_tokenizers);
  const GgufPreset* best = nullptr;
  for (const GgufPreset& preset : gguf_presets()) {
    const bool is_better =
        best == nullptr || (best->whole_words != whole_words && preset.whole_words == whole_words);
    if (is_better && split_sample(preset.steps()) == words) best = &preset;
  }
  if (best == nullptr) fail("GGUF has no name for the way that this tokenizer splits text");
  return best->names[0];
}

void describe_tokens(const TokenizerDefinition& definition, int64_t size, GgufHeader& header) {
  std::vector<std::string> spellings;
  std::vector<int32_t> kinds;
  for (Token token = 0; token < size; ++token) {
    Vocabulary::Entry entry;
    if (definition.vocabulary.contains(token)) entry = definition.vocabulary[token];
    if (entry.spelling.empty()) entry.spelling = fmt::format("[PAD{}]", token);
    if (entry.kind == TokenKind::normal && definition.added_tokens.contains(token))
      entry.kind = TokenKind::user_defined;
    if (definition.decoding.byte_tokens && spelled_byte(entry.spelling))
      entry.kind = TokenKind::byte;
    spellings.push_back(entry.spelling);
    kinds.push_back(static_cast<int32_t>(entry.kind));
  }
  header.set_texts(vocabulary_key("tokens"), spellings);
  header.set_integers(vocabulary_key("token_type"), kinds);
}

void describe_special_tokens(const TokenizerDefinition& definition, GgufHeader& header) {
  const auto set = [&](std::string_view name, std::optional<Token> token) {
    if (token) header.set_count(vocabulary_key(name), *token);
  };
  set("bos_token_id", definition.bos);
  set("eos_token_id", definition.eos);
  set("unknown_token_id", definition.vocabulary.find("<unk>"));
  std::vector<Token> other_stops = definition.stop_tokens;
  std::erase(other_stops, definition.eos);
  if (!other_stops.empty()) set("eot_token_id", other_stops.back());
  if (other_stops.size() > 1) set("eom_token_id", other_stops.rbegin()[1]);
  if (!definition.suppressed_tokens.empty())
    header.set_integers(vocabulary_key("suppress_tokens"), definition.suppressed_tokens);
  header.set_flag(vocabulary_key("add_bos_token"), !definition.opening.empty());
  header.set_flag(vocabulary_key("add_eos_token"), !definition.closing.empty());
}

/// Merges that do what ranks do: every way to make each token from two others, in order of rank.
std::vector<MergeRule> merges_from_ranks(const Vocabulary& vocabulary) {
  const auto find_text = [&](std::string_view spelling) {
    const std::optional<Token> token = vocabulary.find(spelling);
    return token && !is_special(vocabulary[*token].kind) ? token : std::nullopt;
  };
  std::vector<std::tuple<Token, Token, Token>> ranked;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (is_special(vocabulary[token].kind)) continue;
    const std::string_view whole = vocabulary[token].spelling;
    for (size_t cut = 1; cut < whole.size(); ++cut) {
      const std::optional<Token> left = find_text(whole.substr(0, cut));
      const std::optional<Token> right = find_text(whole.substr(cut));
      if (left && right) ranked.emplace_back(token, *left, *right);
    }
  }
  std::ranges::sort(ranked);
  std::vector<MergeRule> rules;
  rules.reserve(ranked.size());
  for (const auto& [token, left, right] : ranked)
    rules.push_back({vocabulary[left].spelling, vocabulary[right].spelling});
  return rules;
}

/// Returns whether a word that is itself a token is taken without merging.
bool describe_merges(const fs::path& folder, TokenizerFormat format, const Vocabulary& vocabulary,
                     GgufHeader& header) {
  const auto write = [&](std::span<const MergeRule> rules) {
    std::vector<std::string> lines;
    lines.reserve(rules.size());
    for (const auto& [left, right] : rules) lines.push_back(fmt::format("{} {}", left, right));
    header.set_texts(vocabulary_key("merges"), lines);
  };
  if (format == TokenizerFormat::tekken) {
    write(merges_from_ranks(vocabulary));
    return true;
  }
  if (format == TokenizerFormat::vocab_and_merges) {
    write(parse_merge_lines(read_model_text(folder / "merges.txt")));
    return false;
  }
  const TokenizerDocument document(read_model_text(folder / "tokenizer.json"));
  write(document.merges);
  return document.settings["model"]["ignore_merges"].boolean_or(false);
}

/// SentencePiece merges the pair whose result scores highest, so an earlier merge must score more.
std::vector<float> scores_from_merges(const TokenizerDocument& document,
                                      const Vocabulary& vocabulary) {
  std::vector<float> scores(vocabulary.size());
  for (int64_t rank = std::ssize(document.merges) - 1; rank >= 0; --rank) {
    const auto& [left, right] = document.merges[rank];
    scores[vocabulary.require(std::string(left).append(right))] = -static_cast<float>(rank);
  }
  return scores;
}

void describe_sentencepiece(const fs::path& folder, const TokenizerDefinition& definition,
                            int64_t size, GgufHeader& header) {
  std::vector<float> scores;
  if (fs::exists(folder / "tokenizer.model")) {
    const Vocabulary scored =
        read_sentencepiece(folder / "tokenizer.model", SpacePrefix::none).vocabulary;
    for (Token token = 0; token < scored.size(); ++token)
      scores.push_back(static_cast<float>(scored[token].score));
  } else {
    const TokenizerDocument document(read_model_text(folder / "tokenizer.json"));
    if (document.merges.empty()) fail("GGUF cannot describe a Unigram tokenizer of a decoder");
    scores = scores_from_merges(document, definition.vocabulary);
  }
  scores.resize(size);
  header.set_text(vocabulary_key("model"), "llama");
  header.set_numbers(vocabulary_key("scores"), scores);
}

void describe_templates(const fs::path& folder, GgufHeader& header) {
  std::vector<std::string> others;
  for (const auto& [name, source] : read_stored_templates(folder).sources) {
    header.set_text("tokenizer.chat_template" + (name == "default" ? "" : "." + name), source);
    if (name != "default") others.push_back(name);
  }
  if (!others.empty()) header.set_texts("tokenizer.chat_templates", others);
}

}  // namespace

bool describe_vocabulary(const fs::path& folder, const ModelSpec& spec, GgufHeader& header) {
  const std::optional<TokenizerFormat> format = find_tokenizer_format(folder);
  if (!format) {
    log(LogLevel::warning, "{} has no tokenizer, so the output will take only token ids",
        folder.string());
    header.set_text(vocabulary_key("model"), "none");
    return false;
  }
  const TokenizerDefinition definition = read_tokenizer_folder(folder);
  describe_tokens(definition, spec.vocabulary(), header);
  describe_special_tokens(definition, header);
  describe_templates(folder, header);
  if (normalize(definition.normalizers, "e\u0301").ends_with("\u00e9"))
    header.set_flag(vocabulary_key("normalizer.nfc"), true);
  header.set_flag(vocabulary_key("add_space_prefix"), definition.decoding.strips_leading_space);

  with_context(folder.string(), [&] {
    const bool is_byte_level = definition.decoding.byte_alphabet;
    const std::string_view merging = written_in_gguf_as(spec).gguf.merging_tokenizer;
    if (!is_byte_level && (merging.empty() || format != TokenizerFormat::json))
      return describe_sentencepiece(folder, definition, spec.vocabulary(), header);
    const bool whole_words = describe_merges(folder, *format, definition.vocabulary, header);
    header.set_text(vocabulary_key("model"), is_byte_level ? "gpt2" : merging);
    if (is_byte_level)
      header.set_text(vocabulary_key("pre"), name_of_splitting(definition, whole_words));
  });
  return true;
}

void compare_vocabularies(const fs::path& folder, const fs::path& gguf) {
  if (Tokenizer::load(folder).encode(kSplitSample) == Tokenizer::load(gguf).encode(kSplitSample))
    return;
  log(LogLevel::warning,
      "GGUF cannot describe the tokenizer of {} exactly: some text will get other tokens",
      folder.string());
}

}  // namespace bitlens
