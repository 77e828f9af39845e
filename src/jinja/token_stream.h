#pragma once

#include <string_view>
#include <vector>

#include "jinja/lexer.h"

namespace bitlens::jinja {

/// A parser's place in a template.
class TokenStream {
 public:
  explicit TokenStream(std::string_view source);

  /// The token `ahead` after the current one. Past the end, it is the end.
  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  size_t position() const { return position_; }

  bool at(Token::Kind kind) const { return peek().kind == kind; }
  /// Whether that token is the name or symbol `word`.
  bool at(std::string_view word, size_t ahead = 0) const;
  /// Moves past `word` if it is next.
  bool skip(std::string_view word);

  /// Each `expect` function moves past what is expected, or throws.
  void expect(std::string_view word);
  const std::string& expect_name();
  void expect_tag_end();
  [[noreturn]] void fail_expected(std::string_view expected) const;

  /// Whether `name` occurs between position `start` and here.
  bool mentions(std::string_view name, size_t start) const;

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace bitlens::jinja
