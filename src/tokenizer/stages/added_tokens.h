#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/types.h"
#include "tokenizer/prefix_index.h"

namespace bitlens {

/// A token that is found by its spelling, before the text around it is split into words.
struct AddedToken {
  Token token = 0;
  std::string spelling;
  bool special = false;       ///< Found only when control tokens are parsed.
  bool normalized = false;    ///< Looked for after the normalizers have run, not before.
  bool strips_left = false;   ///< Swallows the whitespace before it.
  bool strips_right = false;  ///< Swallows the whitespace after it.
  bool single_word = false;   ///< Not found next to a letter or a digit.
};

/// Cuts added tokens out of a text: the leftmost first and, of those, the longest.
class AddedTokenFinder {
 public:
  /// An added token, or the text, never empty, between two of them.
  struct Segment {
    std::optional<Token> token;
    std::string_view text;
  };

  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// The segments of `text`, which is valid UTF-8, in order.
  std::vector<Segment> split(std::string_view text, bool parse_special) const;

 private:
  const AddedToken* longest_at(std::string_view text, size_t offset, bool parse_special) const;

  std::vector<AddedToken> tokens_;
  PrefixIndex index_;
};

}  // namespace bitlens
