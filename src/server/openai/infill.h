#pragma once

#include "bitlens/tokenizer.h"

namespace bitlens::server {

/// Prompts a model to fill in the middle, between a prefix and one suffix.
class Infill {
 public:
  /// Throws if the vocabulary has no tokens for that.
  Infill(const Tokenizer& tokenizer, std::string_view suffix);

  std::vector<Token> prompt(std::string_view prefix) const;

  /// The tokenizer's own, and those that end a middle or a file.
  std::vector<Token> stop_tokens() const;

 private:
  Tokenizer tokenizer_;
  std::vector<Token> before_;  ///< What comes before the prefix.
  std::vector<Token> after_;
};

}  // namespace bitlens::server
