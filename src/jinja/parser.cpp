#include "jinja/parser.h"

#include <initializer_list>

#include "base/error.h"
#include "jinja/expression_parser.h"
#include "jinja/filters.h"
#include "jinja/predicates.h"
#include "jinja/sandbox.h"

namespace bitlens::jinja {
namespace {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr int kMaxBlockDepth = 64;

class StatementParser {
 public:
  explicit StatementParser(TokenStream& tokens) : tokens_(tokens), expressions_(tokens) {}

  /// Parses up to a tag that is one of `endings`, and stops at its name. With no endings, parses
  /// up to the end of the template.
  Block parse_block(std::initializer_list<std::string_view> endings) {
    const DepthGuard guard(depth_, kMaxBlockDepth);
    Block block;
    while (!tokens_.at(Token::Kind::end)) {
      const int line = tokens_.peek().line;
      if (tokens_.at(Token::Kind::text)) {
        block.emplace_back().value = expressions_.parse_text();
      } else if (tokens_.next().kind == Token::Kind::output_begin) {
        block.emplace_back().value = expressions_.parse_tuple();
        tokens_.expect_tag_end();
      } else {
        for (const std::string_view ending : endings) {
          if (tokens_.at(ending)) return block;
        }
        parse_tag(block.emplace_back());
        tokens_.expect_tag_end();
      }
      block.back().line = line;
    }
    if (endings.size() != 0) tokens_.fail_expected(fmt::format("'{}'", *std::rbegin(endings)));
    return block;
  }

 private:
  void parse_tag(Statement& statement) {
    const std::string_view tag = tokens_.expect_name();
    if (tag == "if") return parse_choice(statement);
    if (tag == "for") return parse_loop(statement);
    if (tag == "set") return parse_set(statement);
    if (tag == "macro") return parse_macro(statement);
    if (tag == "call") return parse_call(statement);
    if (tag == "filter") return parse_filter_block(statement);
    if (tag == "with") return parse_with(statement);
    if (tag == "generation") {
      // transformers records where this text lies, for training, and prints it unchanged.
      statement.kind = Statement::Kind::scope;
      statement.body = parse_body("endgeneration");
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) fail("'{}' is outside a loop", tag);
      statement.kind =
          tag == "break" ? Statement::Kind::loop_break : Statement::Kind::loop_continue;
    } else {
      fail("unexpected tag '{}'", tag);
    }
  }

  /// Parses from the end of the opening tag to after the name `ending`.
  Block parse_body(std::string_view ending) {
    tokens_.expect_tag_end();
    Block body = parse_block({ending});
    tokens_.next();
    return body;
  }

  void parse_choice(Statement& choice) {
    choice.kind = Statement::Kind::choice;
    do {
      Statement& branch = choice.body.emplace_back();
      branch.kind = Statement::Kind::branch;
      branch.condition = expressions_.parse_tuple(/*allow_conditional=*/false);
      tokens_.expect_tag_end();
      branch.body = parse_block({"elif", "else", "endif"});
    } while (tokens_.skip("elif"));
    if (tokens_.next().text == "else") {
      Statement& branch = choice.body.emplace_back();
      branch.kind = Statement::Kind::branch;
      branch.body = parse_body("endif");
    }
  }

  void parse_loop(Statement& loop) {
    loop.kind = Statement::Kind::loop;
    loop.target = expressions_.parse_target();
    tokens_.expect("in");
    loop.value = expressions_.parse_tuple(/*allow_conditional=*/false);
    if (tokens_.skip("if")) loop.condition = expressions_.parse_expression();
    loop.is_recursive = tokens_.skip("recursive");
    tokens_.expect_tag_end();
    const bool was_in_loop = std::exchange(in_loop_, true);
    loop.body = parse_block({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (tokens_.next().text == "else") loop.else_body = parse_body("endfor");
  }

  void parse_set(Statement& statement) {
    statement.target = expressions_.parse_target();
    if (tokens_.skip("=")) {
      statement.kind = Statement::Kind::assign;
      statement.value = expressions_.parse_tuple();
    } else {
      statement.kind = Statement::Kind::capture;
      statement.value = expressions_.parse_block_filters(/*starts_with_name=*/false);
      statement.body = parse_body("endset");
    }
  }

  void parse_filter_block(Statement& statement) {
    statement.kind = Statement::Kind::capture;
    statement.value = expressions_.parse_block_filters(/*starts_with_name=*/true);
    statement.body = parse_body("endfilter");
  }

  void parse_with(Statement& statement) {
    statement.kind = Statement::Kind::scope;
    while (!tokens_.at(Token::Kind::tag_end)) {
      if (!statement.parameters.empty()) tokens_.expect(",");
      if (!tokens_.at("=", 1)) tokens_.fail_expected("an assignment");
      statement.parameters.push_back(expressions_.parse_parameter());
    }
    statement.body = parse_body("endwith");
  }

  void parse_macro(Statement& macro) {
    macro.kind = Statement::Kind::macro;
    macro.name = tokens_.expect_name();
    parse_signature(macro);
    parse_macro_body(macro, "endmacro");
  }

  void parse_call(Statement& call) {
    call.kind = Statement::Kind::call;
    call.name = "caller";
    if (tokens_.at("(")) parse_signature(call);
    call.value = expressions_.parse_expression();
    if (call.value->kind != Expression::Kind::call) fail("expected a call after 'call'");
    parse_macro_body(call, "endcall");
  }

  void parse_signature(Statement& macro) {
    tokens_.expect("(");
    while (!tokens_.skip(")")) {
      if (!macro.parameters.empty()) tokens_.expect(",");
      macro.parameters.push_back(expressions_.parse_parameter());
    }
  }

  void parse_macro_body(Statement& macro, std::string_view ending) {
    const size_t start = tokens_.position();
    const bool was_in_loop = std::exchange(in_loop_, false);
    macro.body = parse_body(ending);
    in_loop_ = was_in_loop;
    macro.takes_varargs = tokens_.mentions("varargs", start);
    macro.takes_kwargs = tokens_.mentions("kwargs", start);
  }

  TokenStream& tokens_;
  ExpressionParser expressions_;
  int depth_ = 0;
  bool in_loop_ = false;
};

void check_builtin_names(const ExpressionPtr& expression) {
  if (!expression || expression->kind == Expression::Kind::conditional) return;
  const bool is_filter = expression->kind == Expression::Kind::filter;
  if (is_filter || expression->kind == Expression::Kind::test) {
    with_context(fmt::format("line {}", expression->line),
                 [&] { return (is_filter ? get_filter : get_test)(expression->name); });
  }
  for (const ExpressionPtr& operand : expression->operands) check_builtin_names(operand);
}

void check_builtin_names(const Block& block) {
  for (const Statement& statement : block) {
    if (statement.kind == Statement::Kind::choice) continue;
    check_builtin_names(statement.value);
    check_builtin_names(statement.condition);
    for (const ExpressionPtr& parameter : statement.parameters) check_builtin_names(parameter);
    check_builtin_names(statement.body);
    check_builtin_names(statement.else_body);
  }
}

}  // namespace

Block parse_template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    fail("expected at most {} bytes, found {}", kMaxSourceBytes, source.size());
  }
  TokenStream tokens(source);
  Block block;
  try {
    block = StatementParser(tokens).parse_block({});
  } catch (const Error& error) {
    fail("line {}: {}", tokens.peek().line, error.what());
  }
  check_builtin_names(block);
  return block;
}

}  // namespace bitlens::jinja
