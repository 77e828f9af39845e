#include "text/tokenizer/ranked_bpe.h"

#include <bit>
#include <string>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/pair_merging.h"
#include "text/tokenizer/utf8.h"

namespace bitlens {

MergeRule MergeRule::parse(std::string_view line) {
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos) fail("expected a merge of two tokens, found \"{}\"", line);
  return {line.substr(0, space), line.substr(space + 1)};
}

RankedBpe::RankedBpe(std::span<const MergeRule> rules, const Vocabulary& vocabulary,
                     Fallback fallback, bool whole_words)
    : merges_(std::bit_ceil(rules.size() * 3 / 2 + 1)),
      fallback_(fallback),
      whole_words_(whole_words) {
  // Resolving and inserting in separate loops lets the processor overlap their cache misses.
  std::vector<Merge> resolved;
  resolved.reserve(rules.size());
  std::string joined;
  with_context("merges", [&] {
    for (const MergeRule& rule : rules) {
      joined.assign(rule.left).append(rule.right);
      resolved.push_back({vocabulary.require(rule.left), vocabulary.require(rule.right),
                          vocabulary.require(joined), static_cast<int32_t>(resolved.size())});
    }
  });
  for (const Merge& merge : resolved) merges_[probe(merge.left, merge.right)] = merge;
}

std::vector<Token> RankedBpe::encode(std::string_view word, const Vocabulary& vocabulary) const {
  if (whole_words_) {
    const std::optional<Token> token = vocabulary.find(word);
    if (token && vocabulary[*token].kind == TokenKind::normal) return {*token};
  }

  std::vector<Token> tokens;
  tokens.reserve(word.size());
  for (size_t offset = 0; offset < word.size();) {
    const std::string_view character = character_at(word, offset);
    if (const std::optional<Token> token = vocabulary.find(character)) {
      tokens.push_back(*token);
    } else {
      fallback_.append(character, vocabulary, tokens);
    }
    offset += character.size();
  }

  const auto find_merge = [&](Token left, Token right) -> std::optional<PairMerge<Token>> {
    const Merge& merge = merges_[probe(left, right)];
    // Plain text must never add up to a control token.
    if (merge.merged < 0 || is_special(vocabulary[merge.merged].kind)) return std::nullopt;
    return PairMerge<Token>{static_cast<double>(merge.rank), merge.merged};
  };
  return merge_pairs(std::move(tokens), find_merge);
}

size_t RankedBpe::probe(Token left, Token right) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t pair = (static_cast<uint64_t>(left) << 24) ^ static_cast<uint64_t>(right);
  const size_t mask = merges_.size() - 1;
  for (size_t index = ((pair * kGoldenRatio) >> 40) & mask;; index = (index + 1) & mask) {
    const Merge& merge = merges_[index];
    if (merge.merged < 0 || (merge.left == left && merge.right == right)) return index;
  }
}

}  // namespace bitlens
