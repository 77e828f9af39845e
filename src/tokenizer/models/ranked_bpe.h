#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/models/word_model.h"

namespace bitlens {

/// The spellings of two tokens that merge.
struct MergeRule {
  std::string_view left;
  std::string_view right;

  /// Reads the form "left right".
  static MergeRule parse(std::string_view line);
};

/// Byte-pair encoding by a list of merges, of which the earliest applies first.
class RankedBpe final : public WordModel {
 public:
  /// With `whole_words`, a word that is itself a token is taken without merging.
  RankedBpe(std::span<const MergeRule> rules, const Vocabulary& vocabulary, Fallback fallback,
            bool whole_words);

  std::vector<Token> encode(std::string_view word, const Vocabulary& vocabulary) const override;

 private:
  struct Merge {
    Token left = -1;
    Token right = -1;
    Token merged = -1;  ///< Negative in an empty slot.
    int32_t rank = 0;
  };

  /// The slot that holds the pair, or the empty one where it belongs.
  size_t probe(Token left, Token right) const;

  std::vector<Merge> merges_;  ///< An open-addressed table.
  Fallback fallback_;
  bool whole_words_;
};

}  // namespace bitlens
