#include "jinja/token_stream.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens::jinja {

TokenStream::TokenStream(std::string_view source) : tokens_(split_tokens(source)) {}

const Token& TokenStream::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::next() {
  const Token& token = peek();
  if (token.kind != Token::Kind::end) ++position_;
  return token;
}

bool TokenStream::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  const bool is_word = token.kind == Token::Kind::name || token.kind == Token::Kind::symbol;
  return is_word && token.text == word;
}

bool TokenStream::skip(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void TokenStream::expect(std::string_view word) {
  if (!skip(word)) fail_expected(fmt::format("'{}'", word));
}

const std::string& TokenStream::expect_name() {
  if (!at(Token::Kind::name)) fail_expected("a name");
  return next().text;
}

void TokenStream::expect_tag_end() {
  if (!at(Token::Kind::tag_end)) fail_expected("the end of the tag");
  next();
}

void TokenStream::fail_expected(std::string_view expected) const {
  if (at(Token::Kind::end)) fail("expected {}, found the end of the template", expected);
  fail("expected {}, found '{}'", expected, peek().text);
}

bool TokenStream::mentions(std::string_view name, size_t start) const {
  for (size_t i = start; i < position_; ++i) {
    if (tokens_[i].kind == Token::Kind::name && tokens_[i].text == name) return true;
  }
  return false;
}

}  // namespace bitlens::jinja
