#pragma once

#include <filesystem>

#include "tokenizer/definition.h"

namespace bitlens {

/// Reads a folder's tokenizer.json, or else its tokenizer.model, with the configuration files that
/// name its special tokens. Errors name the file.
TokenizerDefinition read_tokenizer_folder(const std::filesystem::path& folder);

}  // namespace bitlens
