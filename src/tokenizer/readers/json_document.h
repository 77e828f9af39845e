#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/json_field.h"
#include "tokenizer/models/ranked_bpe.h"

namespace bitlens {

/// The content of a tokenizer.json. Its two long lists are kept out of the JSON tree, where they
/// would cost several allocations an entry and most of the time that loading takes.
struct TokenizerDocument {
  struct Piece {
    std::string spelling;
    int64_t id = 0;
    double score = 0;
  };

  /// Parses `text`.
  explicit TokenizerDocument(std::string_view text);
  TokenizerDocument(const TokenizerDocument&) = delete;
  TokenizerDocument& operator=(const TokenizerDocument&) = delete;

  JsonField settings;             ///< The whole file, with its two long lists left empty.
  std::vector<Piece> pieces;      ///< "model.vocab": {spelling: id} or [[spelling, score]].
  std::vector<MergeRule> merges;  ///< "model.merges": ["left right"] or [["left", "right"]].
  std::deque<std::string> merge_spellings;  ///< What `merges` points into.
};

}  // namespace bitlens
