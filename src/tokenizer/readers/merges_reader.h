#pragma once

#include <filesystem>

#include "tokenizer/definition.h"
#include "tokenizer/models/ranked_bpe.h"

namespace bitlens {

/// The rules of a merges.txt, as views of it: one for each line, but for a "#version" line.
std::vector<MergeRule> parse_merge_lines(std::string_view text);

/// Reads a folder's vocab.json, merges.txt and added_tokens.json. They do not say how text is
/// split: that follows from the tokenizer's class in transformers. Errors name the file.
TokenizerDefinition read_vocab_and_merges(const std::filesystem::path& folder);

}  // namespace bitlens
