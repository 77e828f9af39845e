#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tokenizer/vocabulary.h"

namespace bitlens {

/// What stands in for a character that has no token.
struct Fallback {
  bool bytes = false;            ///< First choice: a token such as "<0xE2>" for each byte.
  std::optional<Token> unknown;  ///< Second choice. Without it the character is dropped.
  bool fuse_unknown = true;      ///< A run of such characters is one unknown token.

  /// Appends the stand-in for `character` to the tokens of the word so far.
  void append(std::string_view character, const Vocabulary& vocabulary,
              std::vector<Token>& tokens) const;
};

/// Cuts one word into tokens.
class WordModel {
 public:
  virtual ~WordModel() = default;

  /// The tokens of `word`, which is valid UTF-8.
  virtual std::vector<Token> encode(std::string_view word, const Vocabulary& vocabulary) const = 0;
};

}  // namespace bitlens
