#pragma once

#include <string>

#include "tokenizer/models/word_model.h"

namespace bitlens {

/// BERT's: takes the longest token that fits, again and again. A word with a part that no token
/// spells is one unknown token.
class WordPiece final : public WordModel {
 public:
  static constexpr int64_t kUsualLongestWord = 100;  ///< In characters.

  /// The markers start the spellings of tokens that begin a word, and of those that go on with one.
  WordPiece(Token unknown, std::string first_marker, std::string later_marker,
            int64_t longest_word = kUsualLongestWord)
      : unknown_(unknown),
        first_marker_(std::move(first_marker)),
        later_marker_(std::move(later_marker)),
        longest_word_(longest_word) {}

  std::vector<Token> encode(std::string_view word, const Vocabulary& vocabulary) const override;

 private:
  Token unknown_;
  std::string first_marker_;
  std::string later_marker_;
  int64_t longest_word_;
};

}  // namespace bitlens
