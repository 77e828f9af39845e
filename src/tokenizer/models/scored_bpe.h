#pragma once

#include "tokenizer/models/word_model.h"

namespace bitlens {

/// SentencePiece's byte-pair encoding: any two neighbours that spell a token merge, and the token
/// with the highest score comes first.
class ScoredBpe final : public WordModel {
 public:
  /// With `whole_words`, a word that is itself a token is taken without merging.
  explicit ScoredBpe(Fallback fallback, bool whole_words = false)
      : fallback_(fallback), whole_words_(whole_words) {}

  std::vector<Token> encode(std::string_view word, const Vocabulary& vocabulary) const override;

 private:
  Fallback fallback_;
  bool whole_words_;
};

}  // namespace bitlens
