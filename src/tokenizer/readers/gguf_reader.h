#pragma once

#include <filesystem>

#include "tokenizer/definition.h"

namespace bitlens {

/// Reads the tokenizer in a GGUF file's metadata. Errors name the file.
TokenizerDefinition read_gguf_tokenizer(const std::filesystem::path& path);

}  // namespace bitlens
