#include "tokenizer/readers/folder_reader.h"

#include <charconv>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "base/text/json_field.h"
#include "tokenizer/readers/json_reader.h"
#include "tokenizer/readers/merges_reader.h"
#include "tokenizer/readers/sentencepiece_reader.h"
#include "tokenizer/readers/settings_file.h"
#include "tokenizer/readers/tekken_reader.h"

namespace bitlens {
namespace {

SpacePrefix read_space_prefix(const JsonField& config) {
  if (!config["add_prefix_space"].boolean_or(true)) return SpacePrefix::none;
  return config["legacy"].boolean_or(true) ? SpacePrefix::every_segment
                                           : SpacePrefix::first_segment;
}

/// Reads added_tokens.json, which maps spellings to ids.
void read_added_ids(const JsonField& ids, TokenizerDefinition& definition) {
  for (const auto& [spelling, id] : ids.members()) {
    if (definition.vocabulary.find(spelling)) continue;
    const Token token =
        definition.vocabulary.set(id.integer(), {spelling, 0, TokenKind::user_defined});
    definition.added_tokens[token] = {.token = token, .spelling = spelling};
  }
}

/// With `always_raw`, "normalized" is ignored, as transformers does beside a tokenizer.model.
void read_added_tokens_decoder(const JsonField& entries, bool always_raw,
                               TokenizerDefinition& definition) {
  for (const auto& [key, entry] : entries.members()) {
    int64_t id = 0;
    const std::from_chars_result parsed = std::from_chars(key.data(), key.data() + key.size(), id);
    if (parsed.ec != std::errc() || parsed.ptr != key.data() + key.size()) {
      fail("{}: expected a token id as the key, found \"{}\"", entries.path(), key);
    }
    AddedToken& added = read_added_token(id, entry, definition);
    if (always_raw) {
      added.normalized = false;
      added.spelling = entry["content"].string();
    }
  }
}

/// A token named by its spelling, alone or as the "content" of an object.
std::optional<Token> read_named_token(const JsonField& name, TokenizerDefinition& definition) {
  if (!name.present()) return std::nullopt;
  const std::string_view spelling = name.is_string() ? name.string() : name["content"].string();
  if (spelling.empty()) return std::nullopt;
  const Token token =
      with_context(name.path(), [&] { return definition.vocabulary.require(spelling); });
  definition.make_control(token);
  return token;
}

void read_token_names(const JsonField& names, TokenizerDefinition& definition) {
  if (const auto bos = read_named_token(names["bos_token"], definition)) definition.bos = bos;
  if (const auto eos = read_named_token(names["eos_token"], definition)) definition.eos = eos;
}

/// Makes control tokens of the others that are named, which vocab.json has no way to mark.
void read_other_token_names(const JsonField& names, TokenizerDefinition& definition) {
  std::vector<JsonField> others = {names["unk_token"], names["pad_token"]};
  for (const std::string_view key : {"additional_special_tokens", "extra_special_tokens"}) {
    if (!names[key].is_array()) continue;
    const std::vector<JsonField> listed = names[key].elements();
    others.insert(others.end(), listed.begin(), listed.end());
  }
  for (const JsonField& name : others) {
    const std::string_view spelling = (name.is_object() ? name["content"] : name).string_or("");
    if (const auto token = definition.vocabulary.find(spelling)) definition.make_control(*token);
  }
}

/// One id or a list. Configs often keep a default of their class that the vocabulary lacks.
std::vector<Token> read_config_ids(const JsonField& ids, const Vocabulary& vocabulary) {
  if (!ids.present()) return {};
  std::vector<Token> tokens;
  for (const JsonField& field : ids.is_array() ? ids.elements() : std::vector{ids}) {
    const int64_t id = field.integer();
    if (vocabulary.contains(id)) {
      tokens.push_back(static_cast<Token>(id));
    } else if (id >= 0) {
      log(LogLevel::warning, "ignoring {} {}: the vocabulary has {} tokens", ids.path(), id,
          vocabulary.size());
    }
  }
  return tokens;
}

/// Every EOS id ends a reply. The ids only become BOS and EOS where no token is named.
void read_model_token_ids(const JsonField& config, TokenizerDefinition& definition) {
  for (const Token token : read_config_ids(config["eos_token_id"], definition.vocabulary)) {
    if (!definition.eos) definition.eos = token;
    definition.add_stop_token(token);
  }
  if (definition.bos) return;
  const std::vector<Token> bos = read_config_ids(config["bos_token_id"], definition.vocabulary);
  if (!bos.empty()) definition.bos = bos.front();
}

void read_added_ends(const JsonField& config, TokenizerDefinition& definition) {
  const JsonField adds_bos = config["add_bos_token"];
  const JsonField adds_eos = config["add_eos_token"];
  if (adds_bos.present()) definition.set_adds_bos(adds_bos.boolean_or(false));
  if (adds_eos.present()) definition.set_adds_eos(adds_eos.boolean_or(false));
}

TokenizerDefinition read_tokenizer_files(const std::filesystem::path& folder,
                                         TokenizerFormat format, const SettingsFile& config) {
  if (format == TokenizerFormat::json) return read_tokenizer_json(folder / "tokenizer.json");
  if (format == TokenizerFormat::tekken) return read_tekken(folder / "tekken.json");
  if (format == TokenizerFormat::vocab_and_merges) return read_vocab_and_merges(folder);
  TokenizerDefinition definition =
      read_sentencepiece(folder / "tokenizer.model", config.read(read_space_prefix));
  SettingsFile(folder / "added_tokens.json").read([&](const JsonField& ids) {
    read_added_ids(ids, definition);
  });
  return definition;
}

}  // namespace

std::optional<TokenizerFormat> find_tokenizer_format(const std::filesystem::path& folder) {
  const auto has = [&](std::string_view name) {
    std::error_code ignored;
    return std::filesystem::exists(folder / name, ignored);
  };
  if (has("tokenizer.json")) return TokenizerFormat::json;
  if (has("tokenizer.model")) return TokenizerFormat::sentencepiece;
  if (has("tekken.json")) return TokenizerFormat::tekken;
  if (has("vocab.json") && has("merges.txt")) return TokenizerFormat::vocab_and_merges;
  return std::nullopt;
}

bool has_tokenizer_files(const std::filesystem::path& folder) {
  return find_tokenizer_format(folder).has_value();
}

TokenizerDefinition read_tokenizer_folder(const std::filesystem::path& folder) {
  const std::optional<TokenizerFormat> format = find_tokenizer_format(folder);
  if (!format) {
    fail(
        "{}: expected a tokenizer.json, a tokenizer.model, a tekken.json, or a vocab.json with a "
        "merges.txt, found none",
        folder.string());
  }
  const bool is_sentencepiece = format == TokenizerFormat::sentencepiece;
  const SettingsFile tokenizer_config(folder / "tokenizer_config.json");
  TokenizerDefinition definition = read_tokenizer_files(folder, *format, tokenizer_config);

  tokenizer_config.read([&](const JsonField& config) {
    read_added_tokens_decoder(config["added_tokens_decoder"], is_sentencepiece, definition);
  });
  const auto read_names = [&](const JsonField& names) {
    read_token_names(names, definition);
    if (format == TokenizerFormat::vocab_and_merges) read_other_token_names(names, definition);
  };
  SettingsFile(folder / "special_tokens_map.json").read(read_names);
  tokenizer_config.read(read_names);
  if (!definition.bos && !definition.opening.empty()) definition.bos = definition.opening.front();

  if (definition.eos) definition.add_stop_token(*definition.eos);
  for (const std::string_view name : {"generation_config.json", "config.json"}) {
    SettingsFile(folder / name).read([&](const JsonField& config) {
      read_model_token_ids(config, definition);
      read_model_token_ids(config["text_config"], definition);
    });
  }
  definition.stop_at_end_of_turn();
  definition.keep_boxes_in_text();
  SettingsFile(folder / "generation_config.json").read([&](const JsonField& config) {
    definition.suppressed_tokens =
        read_config_ids(config["suppress_tokens"], definition.vocabulary);
  });

  // A tokenizer.model cannot say whether to add BOS, and the models that ship one expect it.
  if (is_sentencepiece) definition.set_adds_bos(definition.bos.has_value());
  // As in transformers 5, a tokenizer.json's post-processor overrules the config.
  if (format != TokenizerFormat::json) {
    tokenizer_config.read([&](const JsonField& config) { read_added_ends(config, definition); });
  }
  return definition;
}

}  // namespace bitlens
