#include "chat/template_files.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text/saved_text.h"
#include "checkpoint/containers/gguf_file.h"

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

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  // A broken link counts, so that reading it fails and no other template is used in its place.
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

/// The member `key`, or nullptr if it is absent or null.
const Json* find_member(const Json& object, const char* key) {
  const auto member = object.find(key);
  return member == object.end() || member->is_null() ? nullptr : &*member;
}

const std::string& string_member(const Json& object, const char* key) {
  const Json* member = find_member(object, key);
  if (member == nullptr || !member->is_string()) {
    fail("expected {} to be a string, found {}", key, member ? member->type_name() : "nothing");
  }
  return member->get_ref<const std::string&>();
}

void read_gguf_templates(const Json& metadata, StoredTemplates& stored) {
  const auto read_source = [&](const char* name, const char* key) {
    if (find_member(metadata, key) != nullptr) stored.sources[name] = string_member(metadata, key);
  };
  read_source("default", "tokenizer.chat_template");
  read_source("tool_use", "tokenizer.chat_template.tool_use");
  const Json* vocabulary = find_member(metadata, "tokenizer.ggml.tokens");
  if (stored.sources.empty() || vocabulary == nullptr) return;
  if (!vocabulary->is_array()) fail("expected tokenizer.ggml.tokens to be an array");

  for (const auto& [variable, key] : kSpecialTokenNames) {
    const Json* id = find_member(metadata, key);
    if (id == nullptr) continue;
    if (!id->is_number_integer())
      fail("expected {} to be an integer, found {}", key, id->type_name());
    const auto index = id->get<int64_t>();
    if (index == -1 || index == UINT32_MAX) continue;  // How converters write "no such token".
    if (static_cast<size_t>(index) >= vocabulary->size() || !(*vocabulary)[index].is_string()) {
      fail("{} is {}, which is not one of the {} tokens", key, index, vocabulary->size());
    }
    stored.special_tokens[variable] = (*vocabulary)[index].get<std::string>();
  }
}

/// Reads "chat_template": a string, or a list of objects with a name and a template.
void read_json_templates(const std::filesystem::path& file, const Json& config,
                         StoredTemplates& stored) {
  const Json* templates = find_member(config, "chat_template");
  if (templates == nullptr) return;
  stored.file = file;
  with_context(file.string(), [&] {
    if (!templates->is_array()) {
      stored.sources["default"] = string_member(config, "chat_template");
      return;
    }
    for (const Json& entry : *templates) {
      stored.sources[string_member(entry, "name")] = string_member(entry, "template");
    }
  });
}

/// Adds the special tokens that are not known yet. Each is a string, or an object with a content.
void read_special_tokens(const std::filesystem::path& file, const Json& config,
                         StoredTemplates& stored) {
  with_context(file.string(), [&] {
    for (const SpecialTokenName& name : kSpecialTokenNames) {
      const Json* token = find_member(config, name.variable);
      if (token == nullptr) continue;
      stored.special_tokens.emplace(name.variable, token->is_object()
                                                       ? string_member(*token, "content")
                                                       : string_member(config, name.variable));
    }
  });
}

Json read_optional_object(const std::filesystem::path& file) {
  return is_present(file) ? read_json_object(file) : Json::object();
}

StoredTemplates read_folder_templates(const std::filesystem::path& folder) {
  const std::filesystem::path jinja_file = folder / "chat_template.jinja";
  const std::filesystem::path json_file = folder / "chat_template.json";
  const std::filesystem::path config_file = folder / "tokenizer_config.json";
  const std::filesystem::path tools_file = folder / "additional_chat_templates" / "tool_use.jinja";
  const std::filesystem::path tokens_file = folder / "special_tokens_map.json";
  const Json config = read_optional_object(config_file);

  StoredTemplates stored;
  if (is_present(jinja_file)) {
    stored.file = jinja_file;
    stored.sources["default"] = read_saved_text(jinja_file);
  } else {
    read_json_templates(json_file, read_optional_object(json_file), stored);
    if (stored.sources.empty()) read_json_templates(config_file, config, stored);
  }
  if (stored.sources.empty()) return stored;
  if (is_present(tools_file)) stored.sources["tool_use"] = read_saved_text(tools_file);

  // transformers prefers special_tokens_map.json only where the config is of the older kind.
  const bool is_older_config = find_member(config, "added_tokens_decoder") == nullptr;
  if (!is_older_config) read_special_tokens(config_file, config, stored);
  read_special_tokens(tokens_file, read_optional_object(tokens_file), stored);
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
  const GgufFile file = GgufFile::open(model);
  with_context(model.string(), [&] { read_gguf_templates(file.metadata, stored); });
  return stored;
}

}  // namespace bitlens
