#include "tokenizer/models/unigram.h"

#include <algorithm>
#include <utility>

#include "base/text/utf8.h"

namespace bitlens {
namespace {

/// How far below the rarest token a character without a token scores.
constexpr double kUnknownPenalty = 10;

/// The last step of the best way to reach an offset in the word.
struct BestStep {
  double total = 0;
  size_t size = 0;             ///< Zero until the offset is reached.
  std::optional<Token> token;  ///< Nothing for a character without a token.
};

}  // namespace

Unigram::Unigram(const Vocabulary& vocabulary, Fallback fallback, Precision precision)
    : fallback_(fallback), precision_(precision) {
  std::vector<PrefixIndex::Key> keys;
  double lowest_score = 0;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const Vocabulary::Entry& entry = vocabulary[token];
    if (entry.kind != TokenKind::normal) continue;
    keys.push_back({entry.spelling, token});
    lowest_score = std::min(lowest_score, entry.score);
  }
  index_ = PrefixIndex(std::move(keys));
  unknown_score_ = lowest_score - kUnknownPenalty;
}

std::vector<Token> Unigram::encode(std::string_view word, const Vocabulary& vocabulary) const {
  std::vector<BestStep> best(word.size() + 1);
  for (size_t offset = 0; offset < word.size();) {
    const auto offer = [&](size_t size, std::optional<Token> token, double score) {
      double total = best[offset].total + score;
      if (precision_ == Precision::f32) total = static_cast<float>(total);
      BestStep& step = best[offset + size];
      if (step.size == 0 || total > step.total) step = {total, size, token};
    };
    const size_t character_size = character_at(word, offset).size();
    bool character_is_known = false;
    index_.for_each_prefix(word.substr(offset), [&](size_t size, Token token) {
      if (is_special(vocabulary[token].kind)) return;
      offer(size, token, vocabulary[token].score);
      character_is_known |= size == character_size;
    });
    if (!character_is_known) offer(character_size, std::nullopt, unknown_score_);
    offset += character_size;
  }

  std::vector<size_t> ends;
  for (size_t end = word.size(); end > 0; end -= best[end].size) ends.push_back(end);
  std::ranges::reverse(ends);

  std::vector<Token> tokens;
  for (const size_t end : ends) {
    const BestStep& step = best[end];
    if (step.token) {
      tokens.push_back(*step.token);
    } else {
      fallback_.append(word.substr(end - step.size, step.size), vocabulary, tokens);
    }
  }
  return tokens;
}

}  // namespace bitlens
