#include "tokenizer/models/word_piece.h"

#include "base/text/utf8.h"

namespace bitlens {

std::vector<Token> WordPiece::encode(std::string_view word, const Vocabulary& vocabulary) const {
  if (count_character_starts(word) > longest_word_) return {unknown_};
  std::vector<Token> tokens;
  while (!word.empty()) {
    const std::string& marker = tokens.empty() ? first_marker_ : later_marker_;
    const std::string rest = marker + std::string(word);
    size_t size = word.size();
    std::optional<Token> token = vocabulary.find(rest);
    while (!token) {
      size -= character_before(word, size).size();
      if (size == 0) return {unknown_};
      token = vocabulary.find(std::string_view(rest).substr(0, marker.size() + size));
    }
    tokens.push_back(*token);
    word.remove_prefix(size);
  }
  return tokens;
}

}  // namespace bitlens
