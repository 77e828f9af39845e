#pragma once

// What BERT does to a text before WordPiece cuts its words.

#include "tokenizer/stages/normalizers.h"
#include "tokenizer/stages/pre_tokenizers.h"

namespace bitlens {

struct BertNormalization {
  bool cleans = true;  ///< Control characters go, and all white space becomes spaces.
  bool separates_ideographs = true;
  bool strips_accents = true;
  bool lowers = true;
};

void add_bert_normalizers(const BertNormalization& settings, std::vector<Normalizer>& steps);

/// Splits at white space, and makes each punctuation mark a word.
void add_bert_pre_tokenizers(std::vector<PreTokenizer>& steps);

Normalizer lowercase_normalizer();

}  // namespace bitlens
