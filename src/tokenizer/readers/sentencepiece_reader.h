#pragma once

#include <filesystem>

#include "tokenizer/definition.h"

namespace bitlens {

/// Where a model that asks for a space before the text gets one.
enum class SpacePrefix {
  every_segment,  ///< At the start, and after each control token.
  first_segment,
  none,
};

/// Reads a SentencePiece tokenizer.model. Errors name the file.
TokenizerDefinition read_sentencepiece(const std::filesystem::path& path, SpacePrefix space_prefix);

}  // namespace bitlens
