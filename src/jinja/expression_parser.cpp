#include "jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text/numbers.h"
#include "jinja/sandbox.h"

namespace bitlens::jinja {
namespace {

constexpr int kMaxParserDepth = 128;
// A chain such as `a + b + c` is parsed in a loop, yet makes a tree that is walked by recursion.
constexpr int kMaxExpressionHeight = 256;
constexpr int kHighestPrecedence = 4;

/// The precedence of an arithmetic operator, or 0 for any other token.
int precedence_of(const Token& token) {
  if (token.kind != Token::Kind::symbol) return 0;
  const std::string_view symbol = token.text;
  if (symbol == "+" || symbol == "-") return 1;
  if (symbol == "~") return 2;
  if (symbol == "*" || symbol == "/" || symbol == "//" || symbol == "%") return 3;
  return symbol == "**" ? kHighestPrecedence : 0;
}

std::vector<ExpressionPtr> operands_of(ExpressionPtr first, ExpressionPtr second = nullptr) {
  std::vector<ExpressionPtr> operands;
  operands.push_back(std::move(first));
  if (second) operands.push_back(std::move(second));
  return operands;
}

/// Moves past a comparison operator and returns it, or returns nothing.
std::string_view skip_comparison(TokenStream& tokens) {
  for (const std::string_view symbol : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
    if (tokens.skip(symbol)) return symbol;
  }
  if (!tokens.at("not") || !tokens.at("in", 1)) return {};
  tokens.next();
  tokens.next();
  return "not in";
}

/// Whether a test's one argument follows without parentheses, as in `is divisibleby 3`.
bool at_bare_argument(const TokenStream& tokens) {
  if (tokens.at(Token::Kind::symbol)) return tokens.at("[") || tokens.at("{");
  if (tokens.at("and") || tokens.at("or") || tokens.at("else")) return false;
  return !tokens.at(Token::Kind::tag_end);
}

std::unique_ptr<Expression> make_node(Expression::Kind kind, std::string_view name,
                                      std::vector<ExpressionPtr> operands, int line) {
  auto node = std::make_unique<Expression>();
  node->kind = kind;
  node->line = line;
  node->name = name;
  for (const ExpressionPtr& operand : operands) {
    node->height = std::max(node->height, operand->height + 1);
  }
  if (node->height > kMaxExpressionHeight) {
    fail("an expression nests more than {} levels deep", kMaxExpressionHeight);
  }
  node->operands = std::move(operands);
  return node;
}

}  // namespace

ExpressionPtr ExpressionParser::make(Expression::Kind kind, std::string_view name,
                                     Operands operands, int line) const {
  return make_node(kind, name, std::move(operands), line != 0 ? line : tokens_.peek().line);
}

ExpressionPtr ExpressionParser::make_constant(Value value) const {
  auto node = make_node(Expression::Kind::constant, "", {}, tokens_.peek().line);
  node->constant = std::move(value);
  return node;
}

/// Moves past a comma or `closing`, and says whether another item follows.
bool ExpressionParser::more_items(const Operands& so_far, std::string_view closing) {
  if (!so_far.empty() && !tokens_.skip(",")) {
    tokens_.expect(closing);
    return false;
  }
  return !tokens_.skip(closing);
}

ExpressionPtr ExpressionParser::parse_tuple(bool allow_conditional) {
  const auto parse_item = [&] { return allow_conditional ? parse_expression() : parse_or(); };
  ExpressionPtr first = parse_item();
  if (!tokens_.at(",")) return first;
  Operands items = operands_of(std::move(first));
  while (tokens_.skip(",") && !tokens_.at(")") && !tokens_.at(Token::Kind::tag_end)) {
    items.push_back(parse_item());
  }
  return make(Expression::Kind::tuple, "", std::move(items));
}

ExpressionPtr ExpressionParser::parse_target() {
  const DepthGuard guard(depth_, kMaxParserDepth);
  Operands targets;
  do {
    if (tokens_.skip("(")) {
      targets.push_back(parse_target());
      tokens_.expect(")");
    } else {
      ExpressionPtr variable = make(Expression::Kind::variable, tokens_.expect_name(), {});
      if (tokens_.skip(".")) variable = parse_attribute(std::move(variable));
      targets.push_back(std::move(variable));
    }
  } while (tokens_.skip(","));
  if (targets.size() == 1) return std::move(targets.front());
  return make(Expression::Kind::tuple, "", std::move(targets));
}

ExpressionPtr ExpressionParser::parse_parameter() {
  const std::string& name = tokens_.expect_name();
  if (!tokens_.skip("=")) return make(Expression::Kind::variable, name, {});
  return make(Expression::Kind::keyword, name, operands_of(parse_expression()));
}

ExpressionPtr ExpressionParser::parse_block_filters(bool starts_with_name) {
  ExpressionPtr result = make(Expression::Kind::captured, "", {});
  if (starts_with_name) result = parse_filter(std::move(result));
  while (tokens_.skip("|")) result = parse_filter(std::move(result));
  return result;
}

ExpressionPtr ExpressionParser::parse_text() {
  std::string text = tokens_.next().text;
  while (tokens_.at(Token::Kind::string)) text += tokens_.next().text;
  return make_constant(std::move(text));
}

ExpressionPtr ExpressionParser::parse_expression() {
  const DepthGuard guard(depth_, kMaxParserDepth);
  ExpressionPtr result = parse_or();
  while (tokens_.skip("if")) {
    Operands operands = operands_of(std::move(result), parse_or());
    if (tokens_.skip("else")) operands.push_back(parse_expression());
    result = make(Expression::Kind::conditional, "", std::move(operands));
  }
  return result;
}

ExpressionPtr ExpressionParser::parse_or() {
  ExpressionPtr left = parse_and();
  while (tokens_.skip("or")) {
    left = make(Expression::Kind::logical, "or", operands_of(std::move(left), parse_and()));
  }
  return left;
}

ExpressionPtr ExpressionParser::parse_and() {
  ExpressionPtr left = parse_not();
  while (tokens_.skip("and")) {
    left = make(Expression::Kind::logical, "and", operands_of(std::move(left), parse_not()));
  }
  return left;
}

ExpressionPtr ExpressionParser::parse_not() {
  if (!tokens_.skip("not")) return parse_comparisons();
  const DepthGuard guard(depth_, kMaxParserDepth);
  return make(Expression::Kind::unary, "not", operands_of(parse_not()));
}

ExpressionPtr ExpressionParser::parse_comparisons() {
  Operands operands = operands_of(parse_binary(1));
  for (std::string_view symbol; !(symbol = skip_comparison(tokens_)).empty();) {
    operands.push_back(make(Expression::Kind::keyword, symbol, operands_of(parse_binary(1))));
  }
  if (operands.size() == 1) return std::move(operands.front());
  return make(Expression::Kind::comparisons, "", std::move(operands));
}

ExpressionPtr ExpressionParser::parse_binary(int precedence) {
  if (precedence > kHighestPrecedence) return parse_filtered();
  ExpressionPtr left = parse_binary(precedence + 1);
  while (precedence_of(tokens_.peek()) == precedence) {
    const Token& symbol = tokens_.next();
    Operands operands = operands_of(std::move(left), parse_binary(precedence + 1));
    left = make(Expression::Kind::binary, symbol.text, std::move(operands), symbol.line);
  }
  return left;
}

ExpressionPtr ExpressionParser::parse_filtered() {
  ExpressionPtr result = parse_unary();
  while (true) {
    if (tokens_.skip("|")) {
      result = parse_filter(std::move(result));
    } else if (tokens_.skip("is")) {
      result = parse_test(std::move(result));
    } else if (tokens_.at("(")) {
      result = parse_call(std::move(result));
    } else {
      return result;
    }
  }
}

ExpressionPtr ExpressionParser::parse_unary() {
  const DepthGuard guard(depth_, kMaxParserDepth);
  if (!tokens_.at("-") && !tokens_.at("+")) return parse_postfix();
  const std::string& sign = tokens_.next().text;
  return make(Expression::Kind::unary, sign, operands_of(parse_unary()));
}

ExpressionPtr ExpressionParser::parse_postfix() {
  ExpressionPtr result = parse_primary();
  while (true) {
    if (tokens_.skip(".")) {
      result = parse_attribute(std::move(result));
    } else if (tokens_.skip("[")) {
      result = parse_subscript(std::move(result));
    } else if (tokens_.at("(")) {
      result = parse_call(std::move(result));
    } else {
      return result;
    }
  }
}

ExpressionPtr ExpressionParser::parse_primary() {
  if (tokens_.at(Token::Kind::name)) return parse_name();
  if (tokens_.at(Token::Kind::string)) return parse_text();
  if (tokens_.at(Token::Kind::integer) || tokens_.at(Token::Kind::real)) return parse_number();
  if (tokens_.at("[") || tokens_.at("{")) return parse_list_or_dict();
  if (!tokens_.skip("(")) tokens_.fail_expected("an expression");
  ExpressionPtr inner = tokens_.at(")") ? make(Expression::Kind::tuple, "", {}) : parse_tuple();
  tokens_.expect(")");
  return inner;
}

ExpressionPtr ExpressionParser::parse_name() {
  if (tokens_.skip("true") || tokens_.skip("True")) return make_constant(true);
  if (tokens_.skip("false") || tokens_.skip("False")) return make_constant(false);
  if (tokens_.skip("none") || tokens_.skip("None")) return make_constant(Value());
  return make(Expression::Kind::variable, tokens_.next().text, {});
}

ExpressionPtr ExpressionParser::parse_number() {
  const Token& token = tokens_.next();
  if (token.kind == Token::Kind::integer) {
    int64_t integer = 0;
    const char* const digits = token.text.data();
    if (std::from_chars(digits, digits + token.text.size(), integer).ec == std::errc())
      return make_constant(integer);
  } else if (const std::optional<double> real = parse_double(token.text)) {
    return make_constant(*real);
  }
  fail("{} does not fit in 64 bits", token.text);
}

ExpressionPtr ExpressionParser::parse_list_or_dict() {
  const bool is_dict = tokens_.next().text == "{";
  Operands items;
  while (more_items(items, is_dict ? "}" : "]")) {
    items.push_back(parse_expression());
    if (!is_dict) continue;
    tokens_.expect(":");
    items.push_back(parse_expression());
  }
  return make(is_dict ? Expression::Kind::dict : Expression::Kind::list, "", std::move(items));
}

ExpressionPtr ExpressionParser::parse_attribute(ExpressionPtr subject) {
  if (tokens_.at(Token::Kind::integer)) {
    return make(Expression::Kind::item, "", operands_of(std::move(subject), parse_number()));
  }
  const int line = tokens_.peek().line;
  auto node = make_node(Expression::Kind::attribute, "", operands_of(std::move(subject)), line);
  node->constant = tokens_.expect_name();
  return node;
}

ExpressionPtr ExpressionParser::parse_subscript(ExpressionPtr subject) {
  const auto parse_bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? make_constant(Value()) : parse_expression();
  };
  Operands operands = operands_of(std::move(subject), parse_bound());
  const bool is_slice = tokens_.skip(":");
  if (is_slice) {
    operands.push_back(parse_bound());
    operands.push_back(tokens_.skip(":") ? parse_bound() : make_constant(Value()));
  }
  tokens_.expect("]");
  return make(is_slice ? Expression::Kind::slice : Expression::Kind::item, "", std::move(operands));
}

/// `first`, then the arguments in parentheses if there are any.
ExpressionParser::Operands ExpressionParser::parse_arguments(ExpressionPtr first) {
  Operands arguments;
  const bool has_parentheses = tokens_.skip("(");
  while (has_parentheses && more_items(arguments, ")")) {
    if (tokens_.at("*") || tokens_.at("**")) {
      const std::string& spread = tokens_.next().text;
      arguments.push_back(make(Expression::Kind::keyword, spread, operands_of(parse_expression())));
    } else {
      arguments.push_back(tokens_.at("=", 1) ? parse_parameter() : parse_expression());
    }
  }
  arguments.insert(arguments.begin(), std::move(first));
  return arguments;
}

ExpressionPtr ExpressionParser::parse_call(ExpressionPtr function) {
  const int line = tokens_.peek().line;
  return make(Expression::Kind::call, "", parse_arguments(std::move(function)), line);
}

ExpressionPtr ExpressionParser::parse_filter(ExpressionPtr subject) {
  const int line = tokens_.peek().line;
  const std::string& name = tokens_.expect_name();
  return make(Expression::Kind::filter, name, parse_arguments(std::move(subject)), line);
}

ExpressionPtr ExpressionParser::parse_test(ExpressionPtr subject) {
  const int line = tokens_.peek().line;
  const bool is_negated = tokens_.skip("not");
  const std::string& name = tokens_.expect_name();
  Operands operands = at_bare_argument(tokens_) ? operands_of(std::move(subject), parse_postfix())
                                                : parse_arguments(std::move(subject));
  ExpressionPtr test = make(Expression::Kind::test, name, std::move(operands), line);
  if (!is_negated) return test;
  return make(Expression::Kind::unary, "not", operands_of(std::move(test)));
}

}  // namespace bitlens::jinja
