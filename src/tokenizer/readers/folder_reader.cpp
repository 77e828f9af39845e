#include "tokenizer/readers/folder_reader.h"

#include <charconv>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "base/text/json_field.h"
#include "tokenizer/readers/json_reader.h"
#include "tokenizer/readers/sentencepiece_reader.h"

namespace bitlens {
namespace {

/// A JSON file that a folder may lack.
class SettingsFile {
 public:
  explicit SettingsFile(const std::filesystem::path& path)
      : name_(path.string()), root_(read_optional_json_file(path)) {}

  /// Calls `reader` with the file's object, and names the file in any error.
  template <class Reader>
  auto read(const Reader& reader) const {
    return with_context(name_, [&] { return reader(root_); });
  }

 private:
  std::string name_;
  JsonField root_;
};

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

}  // namespace

TokenizerDefinition read_tokenizer_folder(const std::filesystem::path& folder) {
  const SettingsFile tokenizer_config(folder / "tokenizer_config.json");
  std::error_code ignored;
  const bool has_json = std::filesystem::exists(folder / "tokenizer.json", ignored);

  TokenizerDefinition definition;
  if (has_json) {
    definition = read_tokenizer_json(folder / "tokenizer.json");
  } else if (std::filesystem::exists(folder / "tokenizer.model", ignored)) {
    definition =
        read_sentencepiece(folder / "tokenizer.model", tokenizer_config.read(read_space_prefix));
    SettingsFile(folder / "added_tokens.json").read([&](const JsonField& ids) {
      read_added_ids(ids, definition);
    });
  } else {
    fail("{}: expected a tokenizer.json or a tokenizer.model, found neither", folder.string());
  }

  tokenizer_config.read([&](const JsonField& config) {
    read_added_tokens_decoder(config["added_tokens_decoder"], !has_json, definition);
  });
  const auto read_names = [&](const JsonField& names) { read_token_names(names, definition); };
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

  // A tokenizer.model cannot say whether to add BOS, and the models that ship one expect it.
  if (!has_json) definition.set_adds_bos(definition.bos.has_value());
  tokenizer_config.read([&](const JsonField& config) { read_added_ends(config, definition); });
  return definition;
}

}  // namespace bitlens
