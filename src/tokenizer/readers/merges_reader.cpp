#include "tokenizer/readers/merges_reader.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "tokenizer/models/ranked_bpe.h"
#include "tokenizer/readers/settings_file.h"
#include "tokenizer/readers/splits.h"

namespace bitlens {
namespace {

/// What a tokenizer class of transformers does that its files leave unsaid.
struct TokenizerClass {
  std::string_view name;
  std::string_view model_type;  ///< How the model types that use it by default begin.
  std::string_view split;
  bool composes = false;  ///< Text is put into NFC.
  bool has_bos = false;   ///< The end-of-text token is BOS as well as EOS.
};

constexpr TokenizerClass kQwen35Class{"Qwen3_5Tokenizer", "qwen3_5", kQwen35Split, true, false};
constexpr std::array kTokenizerClasses = {
    kQwen35Class,
    TokenizerClass{"Qwen2Tokenizer", "qwen", kQwen2Split, true, false},
    TokenizerClass{"GPT2Tokenizer", "gpt2", kGpt2Split, false, true},
    TokenizerClass{"CodeGenTokenizer", "codegen", kGpt2Split, false, true},
    TokenizerClass{"GPTNeoXTokenizer", "gpt_neox", kGpt2Split, true, true},
};

TokenizerClass find_tokenizer_class(const JsonField& name, std::string_view model_type) {
  // Qwen3.5's files name Qwen2's class, which splits combining marks differently.
  if (model_type.starts_with(kQwen35Class.model_type)) return kQwen35Class;
  for (const TokenizerClass& known : kTokenizerClasses) {
    const bool is_named = name.equals(known.name) || name.equals(std::string(known.name) + "Fast");
    if (is_named || (!name.present() && model_type.starts_with(known.model_type))) return known;
  }
  if (!name.present()) name.expected("the class that says how vocab.json splits text");
  name.unsupported();
}

void read_vocab_ids(const JsonField& ids, Vocabulary& vocabulary) {
  if (ids.size() == 0) fail("expected tokens, found none");
  vocabulary.reserve(ids.size());
  for (auto& [spelling, field] : ids.members()) {
    const int64_t id = field.integer();
    if (vocabulary.contains(id) && vocabulary[static_cast<Token>(id)].kind != TokenKind::unused) {
      fail("id {} is given to two tokens", id);
    }
    vocabulary.set(id, {std::move(spelling), 0, TokenKind::normal});
  }
}

void read_tokens_beyond_vocab(const JsonField& ids, TokenizerDefinition& definition) {
  Vocabulary& vocabulary = definition.vocabulary;
  for (const auto& [spelling, id] : ids.members()) {
    const std::optional<Token> known = vocabulary.find(spelling);
    const Token token =
        known ? *known : vocabulary.set(id.integer(), {spelling, 0, TokenKind::user_defined});
    definition.added_tokens[token] = {.token = token,
                                      .spelling = normalize(definition.normalizers, spelling),
                                      .normalized = true};
  }
}

void set_up_splitting(const TokenizerClass& kind, bool prefix, TokenizerDefinition& definition) {
  if (kind.composes) definition.normalizers.push_back(unicode_normalizer(UnicodeForm::nfc));
  std::vector<PreTokenizer>& steps = definition.pre_tokenizers;
  steps.push_back(split_step(Pattern::regex(kind.split)));
  // The space goes before the text where ByteLevel itself splits, and else before every word.
  if (prefix) {
    steps.insert(kind.split == kGpt2Split ? steps.begin() : steps.end(), prefix_step(" ", false));
  }
  steps.push_back(byte_alphabet_step());
  definition.decoding.byte_alphabet = true;
}

}  // namespace

std::vector<MergeRule> parse_merge_lines(std::string_view text) {
  std::vector<MergeRule> rules;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    // The alphabet of bytes has no blanks, so those around a rule are no part of it.
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    if (!line.empty() && !line.starts_with("#version")) rules.push_back(MergeRule::parse(line));
  }
  if (rules.empty()) fail("expected merges, found none");
  return rules;
}

TokenizerDefinition read_vocab_and_merges(const std::filesystem::path& folder) {
  const std::string model_type =
      SettingsFile(folder / "config.json").read([](const JsonField& config) {
        return std::string(config["model_type"].string_or(""));
      });
  TokenizerDefinition definition;
  const TokenizerClass kind =
      SettingsFile(folder / "tokenizer_config.json").read([&](const JsonField& config) {
        const TokenizerClass found = find_tokenizer_class(config["tokenizer_class"], model_type);
        set_up_splitting(found, config["add_prefix_space"].boolean_or(false), definition);
        return found;
      });
  SettingsFile(folder / "vocab.json").read([&](const JsonField& ids) {
    read_vocab_ids(ids, definition.vocabulary);
  });

  const std::filesystem::path merges = folder / "merges.txt";
  const std::string lines = read_model_text(merges);
  definition.model = with_context(merges.string(), [&] {
    return std::make_unique<RankedBpe>(parse_merge_lines(lines), definition.vocabulary, Fallback{},
                                       false);
  });
  SettingsFile(folder / "added_tokens.json").read([&](const JsonField& ids) {
    read_tokens_beyond_vocab(ids, definition);
  });

  definition.eos = definition.vocabulary.find("<|endoftext|>");
  if (definition.eos) definition.make_control(*definition.eos);
  if (kind.has_bos) definition.bos = definition.eos;
  return definition;
}

}  // namespace bitlens
