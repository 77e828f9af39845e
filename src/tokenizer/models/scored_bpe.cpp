#include "tokenizer/models/scored_bpe.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/text/utf8.h"
#include "tokenizer/models/pair_merging.h"

namespace bitlens {
namespace {

std::optional<Token> find_text_token(std::string_view spelling, const Vocabulary& vocabulary) {
  const std::optional<Token> token = vocabulary.find(spelling);
  if (!token) return std::nullopt;
  const TokenKind kind = vocabulary[*token].kind;
  if (is_special(kind) || kind == TokenKind::byte) return std::nullopt;
  return token;
}

}  // namespace

std::vector<Token> ScoredBpe::encode(std::string_view word, const Vocabulary& vocabulary) const {
  if (whole_words_) {
    if (const std::optional<Token> token = find_text_token(word, vocabulary)) return {*token};
  }

  std::vector<std::string_view> pieces;
  for (size_t offset = 0; offset < word.size(); offset += pieces.back().size()) {
    pieces.push_back(character_at(word, offset));
  }

  // An unused token can be a step towards a longer one. If it remains, it is taken apart again.
  std::unordered_map<Token, size_t> left_size_of_unused;
  using Merge = PairMerge<std::string_view>;
  const auto find_merge = [&](std::string_view left,
                              std::string_view right) -> std::optional<Merge> {
    const std::string_view joined =
        word.substr(left.data() - word.data(), left.size() + right.size());
    const std::optional<Token> token = find_text_token(joined, vocabulary);
    if (!token) return std::nullopt;
    if (vocabulary[*token].kind == TokenKind::unused) left_size_of_unused[*token] = left.size();
    return Merge{-vocabulary[*token].score, joined};
  };
  pieces = merge_pairs(std::move(pieces), find_merge);

  std::vector<Token> tokens;
  std::ranges::reverse(pieces);  // Now a stack, with the first piece on top.
  while (!pieces.empty()) {
    const std::string_view piece = pieces.back();
    pieces.pop_back();
    const std::optional<Token> token = find_text_token(piece, vocabulary);
    if (!token) {
      fallback_.append(piece, vocabulary, tokens);
    } else if (left_size_of_unused.contains(*token)) {
      pieces.push_back(piece.substr(left_size_of_unused[*token]));
      pieces.push_back(piece.substr(0, left_size_of_unused[*token]));
    } else {
      tokens.push_back(*token);
    }
  }
  return tokens;
}

}  // namespace bitlens
