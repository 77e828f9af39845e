#pragma once

#include <filesystem>

#include "tokenizer/definition.h"

namespace bitlens {

/// Reads Mistral's tekken.json: special tokens, then byte strings in the order that they merge.
/// Errors name the file.
TokenizerDefinition read_tekken(const std::filesystem::path& path);

}  // namespace bitlens
