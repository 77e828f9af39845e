#pragma once

#include <memory>
#include <string>
#include <vector>

#include "jinja/value.h"

namespace bitlens::jinja {

struct Expression;
using ExpressionPtr = std::unique_ptr<const Expression>;

struct Expression {
  /// Beside each kind are its operands.
  enum class Kind {
    constant,   ///< None.
    variable,   ///< None.
    captured,   ///< None. Stands for a block's text, in the filters of `set` and `filter`.
    list,       ///< The items.
    tuple,      ///< The items.
    dict,       ///< Keys and values in turn.
    attribute,  ///< The subject. The constant is the attribute's name.
    item,       ///< The subject and the key.
    slice,      ///< The subject, start, stop and step.
    call,       ///< The function, then arguments.
    filter,     ///< The subject, then arguments.
    test,       ///< The subject, then arguments.
    keyword,    ///< The value of a named argument or a parameter's default. Names * and ** spread.
    unary,      ///< The operand of -, + or not.
    binary,     ///< Left and right.
    logical,    ///< Left and right of `and` or `or`.
    comparisons,  ///< The first value, then a keyword for each operator and its right side.
    conditional,  ///< The value if true, the condition, and perhaps the value if false.
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;    ///< The levels of the tree from this node down.
  std::string name;  ///< Names the variable, filter, test, keyword or operator.
  Value constant;
  std::vector<ExpressionPtr> operands;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  /// Beside each kind are the fields that it uses.
  enum class Kind {
    output,         ///< value
    choice,         ///< body, a branch for each of `if`, `elif` and `else`
    branch,         ///< condition (null for `else`), body
    loop,           ///< target, value, condition (or null), is_recursive, body, else_body
    loop_break,     ///<
    loop_continue,  ///<
    assign,         ///< target, value
    capture,        ///< body, value (its filters), target (null if it is printed)
    scope,          ///< parameters (of `with`), body
    macro,          ///< name, parameters, takes_*, body
    call,           ///< value (a call), and for its caller the fields of a macro
  };

  Kind kind = Kind::output;
  int line = 0;
  std::string name;
  ExpressionPtr target;
  ExpressionPtr value;
  ExpressionPtr condition;
  std::vector<ExpressionPtr> parameters;  ///< Variables, or keywords where there is a default.
  Block body;
  Block else_body;
  bool is_recursive = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

}  // namespace bitlens::jinja
