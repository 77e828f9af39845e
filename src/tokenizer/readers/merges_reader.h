#pragma once

#include <filesystem>

#include "tokenizer/definition.h"

namespace bitlens {

/// Reads a folder's vocab.json, merges.txt and added_tokens.json. They do not say how text is
/// split: that follows from the tokenizer's class in transformers. Errors name the file.
TokenizerDefinition read_vocab_and_merges(const std::filesystem::path& folder);

}  // namespace bitlens
