#include "tokenizer/readers/gguf_reader.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text/json_field.h"
#include "checkpoint/containers/gguf_metadata.h"
#include "tokenizer/models/ranked_bpe.h"
#include "tokenizer/models/scored_bpe.h"
#include "tokenizer/models/word_piece.h"
#include "tokenizer/readers/gguf_presets.h"
#include "tokenizer/readers/json_stages.h"
#include "tokenizer/stages/bert_stages.h"

namespace bitlens {
namespace {

/// Ollama writes "default" for a way of splitting that it does not know, and goes by the
/// architecture.
constexpr auto kImpliedPresets = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"gptoss", "gpt-4o"}, {"lfm2", "lfm2"}, {"mistral3", "tekken"}, {"olmo3", "dbrx"}});

/// Reads a tokenizer from metadata, with llama.cpp's defaults for the keys that are left out.
class GgufTokenizerReader {
 public:
  explicit GgufTokenizerReader(JsonField metadata) : metadata_(std::move(metadata)) {}

  TokenizerDefinition read() && {
    std::string_view model = key("model").string();
    // Ollama calls Gemma 4's merges a SentencePiece model.
    if (model == "llama" && key("pre").equals("gemma4") && key("merges").present())
      model = "gemma4";
    if (model == "bert") return std::move(*this).read_word_pieces();
    if (model != "llama" && model != "gpt2" && model != "gemma4") key("model").unsupported();
    read_tokens();
    definition_.bos = token_id("bos_token_id");
    definition_.eos = token_id("eos_token_id");
    read_normalization();

    if (model == "llama") set_up_sentencepiece();
    if (model == "gpt2") set_up_byte_level();
    if (model == "gemma4") set_up_gemma4();

    definition_.set_adds_eos(key("add_eos_token").boolean_or(false));
    read_stop_tokens();
    definition_.keep_boxes_in_text();
    definition_.suppressed_tokens = token_ids("suppress_tokens");
    if (is_phi3()) strip_whitespace_after_turn_markers();
    return std::move(definition_);
  }

 private:
  JsonField key(std::string_view name) const {
    return metadata_[fmt::format("tokenizer.ggml.{}", name)];
  }

  std::string_view architecture() const { return metadata_["general.architecture"].string_or(""); }

  std::optional<Token> token_id(std::string_view name) const {
    const JsonField id = key(name);
    // Some converters write -1, signed or not, for a token that the model lacks.
    if (!id.present() || id.integer() == -1 || id.integer() == UINT32_MAX) return std::nullopt;
    return read_token_id(id, definition_.vocabulary);
  }

  /// A list of ids, less those that stand for no token.
  std::vector<Token> token_ids(std::string_view name) const {
    std::vector<Token> tokens;
    if (!key(name).present()) return tokens;
    for (const int64_t id : key(name).integers(INT32_MIN, UINT32_MAX)) {
      if (definition_.vocabulary.contains(id)) tokens.push_back(static_cast<Token>(id));
    }
    return tokens;
  }

  std::vector<double> per_token(std::string_view name, size_t count, double fallback) const {
    const JsonField field = key(name);
    std::vector<double> values = field.present() ? field.numbers() : std::vector(count, fallback);
    if (values.size() != count) {
      fail("{}: expected {} values, found {}", field.path(), count, values.size());
    }
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
      fail("{}: a value is not a number", field.path());
    }
    return values;
  }

  void read_tokens() {
    const std::vector<std::string_view> spellings = key("tokens").strings();
    if (spellings.empty()) fail("{}: expected tokens, found none", key("tokens").path());
    const std::vector<double> scores = per_token("scores", spellings.size(), 0);
    const std::vector<double> types = per_token("token_type", spellings.size(), 1);

    Vocabulary& vocabulary = definition_.vocabulary;
    vocabulary.reserve(spellings.size());
    for (size_t i = 0; i < spellings.size(); ++i) {
      const TokenKind kind = token_kind_from(std::llround(types[i]));
      const Token token =
          vocabulary.set(vocabulary.size(), {std::string(spellings[i]), scores[i], kind});
      if (is_special(kind)) definition_.make_control(token);
      if (kind == TokenKind::user_defined) {
        definition_.added_tokens[token] = {.token = token, .spelling = std::string(spellings[i])};
      }
    }
  }

  void read_normalization() {
    if (key("normalizer.nfc").boolean_or(false)) {
      definition_.normalizers.push_back(unicode_normalizer(UnicodeForm::nfc));
    }
    for (const std::string_view name : {"normalizer.lowercase", "normalizer.strip_accents"}) {
      if (key(name).boolean_or(false)) key(name).unsupported();
    }
    const JsonField scheme = key("metaspace.prepend_scheme");
    if (scheme.string_or("never") != "never") scheme.unsupported();
  }

  void spell_spaces_as_markers(bool prefix_by_default) {
    const bool prefix = key("add_space_prefix").boolean_or(prefix_by_default);
    if (prefix) definition_.normalizers.push_back(prepend_normalizer(" "));
    definition_.normalizers.push_back(space_marker_normalizer());
    definition_.decoding = {.byte_tokens = true,
                            .space_marker = std::string(kSpaceMarker),
                            .strips_leading_space = prefix};
  }

  void read_merges(const Fallback& fallback, bool whole_words) {
    const std::vector<std::string_view> lines = key("merges").strings();
    std::vector<MergeRule> rules(lines.size());
    std::ranges::transform(lines, rules.begin(), MergeRule::parse);
    definition_.model =
        std::make_unique<RankedBpe>(rules, definition_.vocabulary, fallback, whole_words);
  }

  void set_up_sentencepiece() {
    if (!key("scores").present()) {
      log(LogLevel::warning, "{} is missing, so all scores are equal and tokens may be wrong",
          key("scores").path());
    }
    const Vocabulary& vocabulary = definition_.vocabulary;
    if (!key("bos_token_id").present() && vocabulary.contains(1)) definition_.bos = 1;
    if (!key("eos_token_id").present() && vocabulary.contains(2)) definition_.eos = 2;
    // Ollama does not record that Gemma puts no space before a text.
    spell_spaces_as_markers(!is_written_by_ollama(metadata_.json()) ||
                            !architecture().starts_with("gemma"));
    definition_.model = std::make_unique<ScoredBpe>(
        Fallback{.bytes = true, .unknown = token_id("unknown_token_id").value_or(0)});
    definition_.set_adds_bos(key("add_bos_token").boolean_or(definition_.bos.has_value()));
  }

  std::string_view preset_name() const {
    constexpr Token kLlama3EndOfTurn = 128009;
    const std::string_view name = key("pre").string_or("default");
    if (name != "default") return name;
    for (const auto& [owner, preset] : kImpliedPresets) {
      if (architecture() == owner) return preset;
    }
    return definition_.vocabulary.find("<|eot_id|>") == kLlama3EndOfTurn ? "llama-bpe" : name;
  }

  void set_up_byte_level() {
    const std::string_view name = preset_name();
    const GgufPreset* preset = find_gguf_preset(name);
    if (preset == nullptr) key("pre").unsupported();
    if (name == "default") {
      log(LogLevel::warning,
          "{} does not say how this model splits text, so its tokens may be wrong; convert the "
          "model again",
          key("pre").path());
    }
    if (!preset->dropped.empty()) {
      definition_.normalizers.push_back(replace_normalizer(Pattern::regex(preset->dropped), ""));
    }
    definition_.pre_tokenizers = preset->steps();
    definition_.decoding.byte_alphabet = true;
    read_merges({}, preset->whole_words);
    definition_.set_adds_bos(key("add_bos_token").boolean_or(preset->adds_bos));
  }

  void set_up_gemma4() {
    spell_spaces_as_markers(false);
    read_merges({.bytes = true, .unknown = token_id("unknown_token_id")}, false);
    // The model needs BOS, though early conversions say not to add it.
    definition_.set_adds_bos(true);
  }

  /// GGUF marks the pieces that start a word, and not those that go on with one.
  TokenizerDefinition read_word_pieces() && {
    read_tokens();
    const Vocabulary& vocabulary = definition_.vocabulary;
    const auto special = [&](std::string_view name, std::string_view spelling) {
      const std::optional<Token> token = token_id(name);
      return token ? *token : vocabulary.require(spelling);
    };
    const bool lowers = key("normalizer.lowercase").boolean_or(true);
    add_bert_normalizers(
        {.strips_accents = key("normalizer.strip_accents").boolean_or(lowers), .lowers = lowers},
        definition_.normalizers);
    add_bert_pre_tokenizers(definition_.pre_tokenizers);
    definition_.model = std::make_unique<WordPiece>(special("unknown_token_id", "[UNK]"),
                                                    std::string(kSpaceMarker), "");
    definition_.bos = special("cls_token_id", "[CLS]");
    definition_.eos = special("seperator_token_id", "[SEP]");  // So GGUF spells it.
    definition_.set_adds_bos(true);
    definition_.set_adds_eos(true);
    definition_.decoding = {.space_marker = std::string(kSpaceMarker),
                            .strips_leading_space = true};
    return std::move(definition_);
  }

  void read_stop_tokens() {
    if (definition_.eos) definition_.add_stop_token(*definition_.eos);
    for (const std::string_view name : {"eot_token_id", "eom_token_id"}) {
      if (const std::optional<Token> token = token_id(name)) definition_.add_stop_token(*token);
    }
    for (const Token token : token_ids("eos_token_ids")) definition_.add_stop_token(token);
    definition_.stop_at_end_of_turn();

    // llama.cpp keeps one EOS id. These are the others that generation_config.json lists.
    for (const std::string_view spelling :
         {"<|endoftext|>", "<|end_of_text|>", "<eos>", "<|tool_response>"}) {
      const std::optional<Token> token = definition_.vocabulary.find(spelling);
      if (!token || !definition_.added_tokens.contains(*token)) continue;
      definition_.make_control(*token);
      definition_.add_stop_token(*token);
    }
  }

  bool is_phi3() const {
    std::string name(metadata_["general.name"].string_or(""));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    return name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  }

  /// Phi-3's tokenizer.json sets "rstrip" on these tokens, which GGUF has no way to store.
  void strip_whitespace_after_turn_markers() {
    for (auto& [token, added] : definition_.added_tokens) {
      added.strips_right =
          added.spelling != "<unk>" && added.spelling != "<s>" && added.spelling != "<|endoftext|>";
    }
  }

  JsonField metadata_;
  TokenizerDefinition definition_;
};

}  // namespace

TokenizerDefinition read_gguf_tokenizer(const std::filesystem::path& path) {
  const JsonField metadata = read_gguf_metadata(path);
  return with_context(path.string(), [&] { return GgufTokenizerReader(metadata).read(); });
}

}  // namespace bitlens
