#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/stages/pattern.h"

namespace bitlens {

/// How GPT-2 splits text, which is also what a ByteLevel step means by `use_regex`.
inline constexpr std::string_view kGpt2Split =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A stretch of valid UTF-8, never empty, whose edges no token crosses.
struct Word {
  std::string text;
  bool opens_text = false;  ///< Nothing comes before it, not even an added token.
};

/// One step that splits or respells a word, appending what it makes to a list.
using PreTokenizer = std::function<void(const Word&, std::vector<Word>&)>;

/// Applies each of `steps` in turn.
std::vector<Word> pre_tokenize(const std::vector<PreTokenizer>& steps, Word word);

/// What becomes of a delimiter.
enum class SplitBehavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// Splits at the matches of `pattern`, or, with `invert`, at what lies between them.
PreTokenizer split_step(Pattern pattern, SplitBehavior behavior = SplitBehavior::isolated,
                        bool invert = false);

/// Puts `prefix` before each word that lacks it, or only before the word that opens the text.
PreTokenizer prefix_step(std::string prefix, bool only_first);

/// Spells each space as `marker`.
PreTokenizer mark_spaces_step(std::string marker);

/// Spells each byte in the alphabet of byte-level vocabularies.
PreTokenizer byte_alphabet_step();

}  // namespace bitlens
