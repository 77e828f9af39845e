#pragma once

#include "tokenizer/models/word_model.h"

namespace bitlens {

/// SentencePiece's byte-pair encoding: any two neighbours that spell a token merge, and the token
/// with the highest score comes first.
class ScoredBpe final : public WordModel {
 public:
  explicit ScoredBpe(Fallback fallback) : fallback_(fallback) {}

  std::vector<Token> encode(std::string_view word, const Vocabulary& vocabulary) const override;

 private:
  Fallback fallback_;
};

}  // namespace bitlens
