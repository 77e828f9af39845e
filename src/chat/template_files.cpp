#include "chat/template_files.h"

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/os/mapped_file.h"
#include "base/text/json_field.h"
#include "checkpoint/containers/gguf_metadata.h"

namespace bitlens {
namespace {

struct SpecialTokenName {
  const char* variable;
  const char* gguf_key;
};

constexpr auto kSpecialTokenNames = std::to_array<SpecialTokenName>({
    {"bos_token", "tokenizer.ggml.bos_token_id"},
    {"eos_token", "tokenizer.ggml.eos_token_id"},
    {"unk_token", "tokenizer.ggml.unknown_token_id"},
    {"pad_token", "tokenizer.ggml.padding_token_id"},
    {"sep_token", "tokenizer.ggml.separator_token_id"},  // As the specification spells it,
    {"sep_token", "tokenizer.ggml.seperator_token_id"},  // and as llama.cpp does.
    {"mask_token", "tokenizer.ggml.mask_token_id"},
});

void read_gguf_templates(const JsonField& metadata, StoredTemplates& stored) {
  const auto read_source = [&](const char* name, const char* key) {
    if (metadata[key].present()) stored.sources[name] = metadata[key].string();
  };
  read_source("default", "tokenizer.chat_template");
  read_source("tool_use", "tokenizer.chat_template.tool_use");
  const JsonField vocabulary = metadata["tokenizer.ggml.tokens"];
  if (stored.sources.empty() || !vocabulary.present()) return;
  if (!vocabulary.is_array()) vocabulary.expected("an array");

  for (const auto& [variable, key] : kSpecialTokenNames) {
    if (!metadata[key].present()) continue;
    const int64_t id = metadata[key].integer();
    if (id == -1 || id == UINT32_MAX) continue;  // How converters write "no such token".
    const JsonField token = vocabulary.element(id);
    if (!token.is_string())
      fail("{} is {}, which is not one of the {} tokens", key, id, vocabulary.size());
    stored.special_tokens[variable] = token.string();
  }
}

/// Reads "chat_template": a string, or a list of objects with a name and a template.
void read_json_templates(const std::filesystem::path& file, const JsonField& config,
                         StoredTemplates& stored) {
  const JsonField templates = config["chat_template"];
  if (!templates.present()) return;
  stored.file = file;
  with_context(file.string(), [&] {
    if (!templates.is_array()) {
      stored.sources["default"] = templates.string();
      return;
    }
    for (const JsonField& entry : templates.elements())
      stored.sources[entry["name"].string()] = entry["template"].string();
  });
}

/// Adds the special tokens that are not known yet. Each is a string, or an object with a content.
void read_special_tokens(const std::filesystem::path& file, const JsonField& config,
                         StoredTemplates& stored) {
  with_context(file.string(), [&] {
    for (const SpecialTokenName& name : kSpecialTokenNames) {
      const JsonField token = config[name.variable];
      if (!token.present()) continue;
      stored.special_tokens.emplace(name.variable,
                                    (token.is_object() ? token["content"] : token).string());
    }
  });
}

StoredTemplates read_folder_templates(const std::filesystem::path& folder) {
  const std::filesystem::path jinja_file = folder / "chat_template.jinja";
  const std::filesystem::path json_file = folder / "chat_template.json";
  const std::filesystem::path config_file = folder / "tokenizer_config.json";
  const std::filesystem::path tools_file = folder / "additional_chat_templates" / "tool_use.jinja";
  const std::filesystem::path tokens_file = folder / "special_tokens_map.json";
  const JsonField config = read_optional_json_file(config_file);

  StoredTemplates stored;
  if (is_listed(jinja_file)) {
    stored.file = jinja_file;
    stored.sources["default"] = read_model_text(jinja_file);
  } else {
    read_json_templates(json_file, read_optional_json_file(json_file), stored);
    if (stored.sources.empty()) read_json_templates(config_file, config, stored);
  }
  if (stored.sources.empty()) return stored;
  if (is_listed(tools_file)) stored.sources["tool_use"] = read_model_text(tools_file);

  // transformers prefers special_tokens_map.json only where the config is of the older kind.
  const bool is_older_config = !config["added_tokens_decoder"].present();
  if (!is_older_config) read_special_tokens(config_file, config, stored);
  read_special_tokens(tokens_file, read_optional_json_file(tokens_file), stored);
  if (is_older_config) read_special_tokens(config_file, config, stored);
  return stored;
}

}  // namespace

StoredTemplates read_stored_templates(const std::filesystem::path& model) {
  std::error_code ignored;
  if (std::filesystem::is_directory(model, ignored)) return read_folder_templates(model);
  const bool is_gguf = FileBytes::map(model).text().starts_with("GGUF");
  if (model.extension() == ".safetensors") return read_folder_templates(model.parent_path());
  StoredTemplates stored{.file = model};
  if (!is_gguf && model.extension() != ".gguf") return stored;  // Legacy GGML has no templates.
  const JsonField metadata = read_gguf_metadata(model);
  with_context(model.string(), [&] { read_gguf_templates(metadata, stored); });
  return stored;
}

}  // namespace bitlens
