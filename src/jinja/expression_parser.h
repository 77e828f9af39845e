#pragma once

#include <vector>

#include "jinja/syntax.h"
#include "jinja/token_stream.h"

namespace bitlens::jinja {

/// Parses expressions by recursive descent, with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  /// An expression, or a tuple of them without parentheses. In the head of a loop or a branch,
  /// `a if b else c` is not allowed.
  ExpressionPtr parse_tuple(bool allow_conditional = true);
  ExpressionPtr parse_expression();
  /// What `set` and `for` assign to: a name, a namespace's attribute, or a tuple of targets.
  ExpressionPtr parse_target();
  /// A name, with or without "= default".
  ExpressionPtr parse_parameter();
  /// The filters that apply to a block's text. The first has no bar if `starts_with_name`.
  ExpressionPtr parse_block_filters(bool starts_with_name);
  /// The constant for the current token, which is text or a string.
  ExpressionPtr parse_text();

 private:
  using Operands = std::vector<ExpressionPtr>;

  ExpressionPtr make(Expression::Kind kind, std::string_view name, Operands operands,
                     int line = 0) const;
  ExpressionPtr make_constant(Value value) const;
  bool more_items(const Operands& so_far, std::string_view closing);

  ExpressionPtr parse_or();
  ExpressionPtr parse_and();
  ExpressionPtr parse_not();
  ExpressionPtr parse_comparisons();
  ExpressionPtr parse_binary(int precedence);
  ExpressionPtr parse_filtered();
  ExpressionPtr parse_unary();
  ExpressionPtr parse_postfix();
  ExpressionPtr parse_primary();
  ExpressionPtr parse_name();
  ExpressionPtr parse_number();
  ExpressionPtr parse_list_or_dict();
  ExpressionPtr parse_attribute(ExpressionPtr subject);
  ExpressionPtr parse_subscript(ExpressionPtr subject);
  ExpressionPtr parse_call(ExpressionPtr function);
  ExpressionPtr parse_filter(ExpressionPtr subject);
  ExpressionPtr parse_test(ExpressionPtr subject);
  Operands parse_arguments(ExpressionPtr first);

  TokenStream& tokens_;
  int depth_ = 0;
};

}  // namespace bitlens::jinja
