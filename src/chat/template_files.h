#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace bitlens {

/// What a model's files say about chatting.
struct StoredTemplates {
  std::filesystem::path file;                         ///< Where the templates were found.
  std::map<std::string, std::string> sources;         ///< By name; an only one is "default".
  std::map<std::string, std::string> special_tokens;  ///< Spellings, by names such as "bos_token".
};

/// Reads a GGUF file or a model folder. `sources` is empty if the model has no template.
StoredTemplates read_stored_templates(const std::filesystem::path& model);

}  // namespace bitlens
