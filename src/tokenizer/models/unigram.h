#pragma once

#include "tokenizer/models/word_model.h"
#include "tokenizer/prefix_index.h"

namespace bitlens {

/// Cuts a word into the tokens whose scores have the highest sum.
class Unigram final : public WordModel {
 public:
  /// The type of the sums, whose rounding decides between orders of the same tokens.
  /// SentencePiece sums in f32, and the `tokenizers` library in f64.
  enum class Precision { f32, f64 };

  Unigram(const Vocabulary& vocabulary, Fallback fallback, Precision precision);

  std::vector<Token> encode(std::string_view word, const Vocabulary& vocabulary) const override;

 private:
  PrefixIndex index_;
  Fallback fallback_;
  Precision precision_;
  double unknown_score_ = 0;
};

}  // namespace bitlens
