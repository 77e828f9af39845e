#include "tokenizer/models/ranked_bpe.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/text/utf8.h"
#include "tokenizer/models/pair_merging.h"

namespace bitlens {
namespace {

/// Looking up the merges' tokens one by one is half of the time that a large tokenizer loads in.
constexpr size_t kRulesPerBatch = 32;

/// Three tokens for each rule: left, right and merged.
std::vector<Token> resolve_merge_rules(std::span<const MergeRule> rules,
                                       const Vocabulary& vocabulary) {
  std::string joined;
  for (const MergeRule& rule : rules) joined.append(rule.left).append(rule.right);

  std::vector<std::string_view> spellings;
  spellings.reserve(3 * rules.size());
  std::string_view rest = joined;
  for (const MergeRule& rule : rules) {
    spellings.push_back(rule.left);
    spellings.push_back(rule.right);
    spellings.push_back(rest.substr(0, rule.left.size() + rule.right.size()));
    rest.remove_prefix(spellings.back().size());
  }
  return with_context("merges", [&] { return vocabulary.require_all(spellings); });
}

}  // namespace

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
  for (size_t first = 0; first < rules.size(); first += kRulesPerBatch) {
    const auto batch = rules.subspan(first, std::min(kRulesPerBatch, rules.size() - first));
    const std::vector<Token> tokens = resolve_merge_rules(batch, vocabulary);
    for (size_t i = 0; i < batch.size(); ++i) {
      const Merge merge{tokens[3 * i], tokens[3 * i + 1], tokens[3 * i + 2],
                        static_cast<int32_t>(first + i)};
      merges_[probe(merge.left, merge.right)] = merge;
    }
  }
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
