#pragma once

#include <filesystem>
#include <optional>

#include "tokenizer/definition.h"

namespace bitlens {

enum class TokenizerFormat { json, sentencepiece, vocab_and_merges, tekken };

/// Of the formats that a folder has, the one that says most.
std::optional<TokenizerFormat> find_tokenizer_format(const std::filesystem::path& folder);

/// Whether a folder has a tokenizer in one of the formats that read_tokenizer_folder() takes.
bool has_tokenizer_files(const std::filesystem::path& folder);

/// Reads the first that a folder has of tokenizer.json, tokenizer.model, tekken.json and
/// vocab.json, with the configuration files that name its special tokens. Errors name the file.
TokenizerDefinition read_tokenizer_folder(const std::filesystem::path& folder);

}  // namespace bitlens
