#include "tokenizer/readers/json_stages.h"

#include <string>

#include "base/error.h"
#include "base/text/base64.h"
#include "base/text/utf8.h"
#include "tokenizer/stages/bert_stages.h"
#include "tokenizer/stages/character_map.h"

namespace bitlens {
namespace {

constexpr size_t kMostSteps = 256;
constexpr size_t kMostTemplateTokens = 256;

/// The steps of a stage, with every "Sequence" replaced by the steps under its `list_key`.
std::vector<JsonField> flatten_stage(const JsonField& stage, std::string_view list_key) {
  std::vector<JsonField> steps;
  std::vector<JsonField> pending;  // A stack, with the next step on top.
  if (stage.present()) pending.push_back(stage);
  while (!pending.empty()) {
    const JsonField step = pending.back();
    pending.pop_back();
    if (step["type"].string() == "Sequence") {
      const std::vector<JsonField> inner = step[list_key].elements();
      pending.insert(pending.end(), inner.rbegin(), inner.rend());
    } else {
      steps.push_back(step);
    }
    if (steps.size() > kMostSteps) fail("{}: expected at most {} steps", stage.path(), kMostSteps);
  }
  return steps;
}

Pattern read_pattern(const JsonField& pattern) {
  if (pattern["String"].present()) return Pattern::literal(pattern["String"].string());
  return Pattern::regex(pattern["Regex"].string());
}

Normalizer read_normalizer_step(const JsonField& step) {
  const std::string_view type = step["type"].string();
  if (type == "NFC") return unicode_normalizer(UnicodeForm::nfc);
  if (type == "NFD") return unicode_normalizer(UnicodeForm::nfd);
  if (type == "NFKC") return unicode_normalizer(UnicodeForm::nfkc);
  if (type == "NFKD") return unicode_normalizer(UnicodeForm::nfkd);
  if (type == "Lowercase") return lowercase_normalizer();
  if (type == "Precompiled")
    return character_map_normalizer(read_base64(step["precompiled_charsmap"]));
  if (type == "Prepend") return prepend_normalizer(std::string(step["prepend"].string()));
  if (type == "Replace") {
    return replace_normalizer(read_pattern(step["pattern"]), std::string(step["content"].string()));
  }
  step["type"].unsupported();
}

SplitBehavior read_split_behavior(const JsonField& field) {
  const std::string_view name = field.string();
  if (name == "Removed") return SplitBehavior::removed;
  if (name == "Isolated") return SplitBehavior::isolated;
  if (name == "MergedWithPrevious") return SplitBehavior::merged_with_previous;
  if (name == "MergedWithNext") return SplitBehavior::merged_with_next;
  if (name == "Contiguous") return SplitBehavior::contiguous;
  field.unsupported();
}

std::string read_metaspace_marker(const JsonField& step) {
  const std::string_view marker = step["replacement"].string();
  if (marker.empty() || character_at(marker, 0) != marker) step["replacement"].unsupported();
  return std::string(marker);
}

/// "always", "first" or "never". Older files only have "add_prefix_space".
std::string_view read_prepend_scheme(const JsonField& step) {
  if (!step["add_prefix_space"].boolean_or(true)) return "never";
  const std::string_view scheme = step["prepend_scheme"].string_or("always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    step["prepend_scheme"].unsupported();
  return scheme;
}

void read_metaspace(const JsonField& step, std::vector<PreTokenizer>& steps) {
  const std::string marker = read_metaspace_marker(step);
  const std::string_view scheme = read_prepend_scheme(step);
  steps.push_back(mark_spaces_step(marker));
  if (scheme != "never") steps.push_back(prefix_step(marker, scheme == "first"));
  if (step["split"].boolean_or(true)) {
    steps.push_back(split_step(Pattern::literal(marker), SplitBehavior::merged_with_next));
  }
}

void read_byte_level(const JsonField& step, std::vector<PreTokenizer>& steps) {
  if (step["add_prefix_space"].boolean_or(true)) steps.push_back(prefix_step(" ", false));
  if (step["use_regex"].boolean_or(true)) steps.push_back(split_step(Pattern::regex(kGpt2Split)));
  steps.push_back(byte_alphabet_step());
}

void read_token_template(const JsonField& step, TokenizerDefinition& definition) {
  std::vector<Token> before;
  int texts = 0;
  for (const JsonField& item : step["single"].elements()) {
    if (item["Sequence"].present()) {
      ++texts;
      continue;
    }
    const JsonField ids = step["special_tokens"][item["SpecialToken"]["id"].string()]["ids"];
    for (const JsonField& id : ids.elements()) {
      (texts == 0 ? before : definition.closing)
          .push_back(read_token_id(id, definition.vocabulary));
    }
    if (before.size() + definition.closing.size() > kMostTemplateTokens)
      fail("{}: it adds more than {} tokens", step["single"].path(), kMostTemplateTokens);
  }
  if (texts != 1)
    fail("{}: expected the text once, found it {} times", step["single"].path(), texts);
  definition.opening.insert(definition.opening.begin(), before.begin(), before.end());
}

}  // namespace

void read_normalizer(const JsonField& stage, TokenizerDefinition& definition) {
  for (const JsonField& step : flatten_stage(stage, "normalizers")) {
    if (step["type"].equals("BertNormalizer")) {
      const bool lowers = step["lowercase"].boolean_or(true);
      add_bert_normalizers(
          {step["clean_text"].boolean_or(true), step["handle_chinese_chars"].boolean_or(true),
           step["strip_accents"].boolean_or(lowers), lowers},
          definition.normalizers);
    } else {
      definition.normalizers.push_back(read_normalizer_step(step));
    }
  }
}

void read_pre_tokenizer(const JsonField& stage, TokenizerDefinition& definition) {
  std::vector<PreTokenizer>& steps = definition.pre_tokenizers;
  for (const JsonField& step : flatten_stage(stage, "pretokenizers")) {
    const std::string_view type = step["type"].string();
    if (type == "Split") {
      steps.push_back(split_step(read_pattern(step["pattern"]),
                                 read_split_behavior(step["behavior"]),
                                 step["invert"].boolean_or(false)));
    } else if (type == "BertPreTokenizer") {
      add_bert_pre_tokenizers(steps);
    } else if (type == "WhitespaceSplit") {
      steps.push_back(split_step(Pattern::regex(R"(\s+)"), SplitBehavior::removed));
    } else if (type == "Digits") {
      const bool individual = step["individual_digits"].boolean_or(false);
      steps.push_back(split_step(Pattern::regex(individual ? R"(\p{N})" : R"(\p{N}+)")));
    } else if (type == "ByteLevel") {
      read_byte_level(step, steps);
    } else if (type == "Metaspace") {
      read_metaspace(step, steps);
    } else {
      step["type"].unsupported();
    }
  }
}

void read_post_processor(const JsonField& stage, TokenizerDefinition& definition) {
  for (const JsonField& step : flatten_stage(stage, "processors")) {
    const std::string_view type = step["type"].string();
    if (type == "TemplateProcessing") {
      read_token_template(step, definition);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      definition.opening = {read_token_id(step["cls"].element(1), definition.vocabulary)};
      definition.closing = {read_token_id(step["sep"].element(1), definition.vocabulary)};
    } else if (type != "ByteLevel") {  // ByteLevel only adjusts offsets.
      step["type"].unsupported();
    }
  }
}

void read_decoder(const JsonField& stage, Decoding& decoding) {
  for (const JsonField& step : flatten_stage(stage, "decoders")) {
    const std::string_view type = step["type"].string();
    if (type == "ByteLevel") {
      decoding.byte_alphabet = true;
    } else if (type == "WordPiece") {
      decoding.continuation_marker = step["prefix"].string_or("##");
      decoding.strips_leading_space = true;
    } else if (type == "ByteFallback") {
      decoding.byte_tokens = true;
    } else if (type == "Metaspace") {
      decoding.space_marker = read_metaspace_marker(step);
      decoding.strips_leading_space = read_prepend_scheme(step) != "never";
    } else if (type == "Replace") {
      if (step["content"].string() != " ") step["content"].unsupported();
      decoding.space_marker = step["pattern"]["String"].string();
    } else if (type == "Strip") {
      if (step["content"].string() != " ") step["content"].unsupported();
      if (step["start"].integer() > 1) step["start"].unsupported();
      if (step["stop"].integer() != 0) step["stop"].unsupported();
      decoding.strips_leading_space = step["start"].integer() == 1;
    } else if (type != "Fuse") {  // Pieces are always joined.
      step["type"].unsupported();
    }
  }
}

std::string read_base64(const JsonField& field) {
  std::optional<std::string> bytes = decode_base64(field.string());
  if (!bytes || bytes->empty()) field.expected("bytes in base64");
  return std::move(*bytes);
}

Token read_token_id(const JsonField& field, const Vocabulary& vocabulary) {
  const int64_t id = field.integer();
  if (!vocabulary.contains(id)) {
    fail("{}: expected a token id below {}, found {}", field.path(), vocabulary.size(), id);
  }
  return static_cast<Token>(id);
}

}  // namespace bitlens
