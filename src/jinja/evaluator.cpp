#include "jinja/evaluator.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/access.h"
#include "jinja/filters.h"
#include "jinja/loop_variable.h"
#include "jinja/operators.h"
#include "jinja/predicates.h"
#include "jinja/printing.h"
#include "jinja/sandbox.h"
#include "jinja/scope.h"

namespace bitlens::jinja {
namespace {

// Counts blocks and expressions together, so that it bounds the use of the stack.
constexpr int kMaxEvaluationDepth = 512;
// Holds a block's text while its filters run. No template can spell this name.
constexpr std::string_view kCapturedText = "captured text";

/// How a block ended.
enum class Flow { finished, loop_break, loop_continue };

class Evaluator {
 public:
  Flow run(const Block& block, const ScopePtr& scope, std::string& output);
  Value call_macro(const Statement& macro, const ScopePtr& closure, const Arguments& arguments);
  int line() const { return line_; }

 private:
  Flow run(const Statement& statement, const ScopePtr& scope, std::string& output);
  Flow run_choice(const Statement& choice, const ScopePtr& scope, std::string& output);
  Flow run_loop(const Statement& loop, const Value& sequence, int64_t depth, const ScopePtr& scope,
                std::string& output);
  Flow run_capture(const Statement& capture, const ScopePtr& scope, std::string& output);
  Flow run_scope(const Statement& statement, const ScopePtr& scope, std::string& output);
  Values loop_items(const Statement& loop, const Value& sequence, const ScopePtr& scope);
  Value make_macro(const Statement& macro, const ScopePtr& scope);
  void assign(const Expression& target, const Value& value, Scope& scope);

  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate_strict(const Expression& expression, const Scope& scope);
  Value evaluate_comparisons(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& call, const Scope& scope, const Value* caller = nullptr);
  Arguments evaluate_arguments(const Expression& call, const Scope& scope);

  int line_ = 1;
  int depth_ = 0;
};

class Macro : public Object {
 public:
  Macro(Evaluator& evaluator, const Statement& definition, ScopePtr closure)
      : evaluator_(evaluator), definition_(definition), closure_(std::move(closure)) {}
  std::string_view type_name() const override { return "macro"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override {
    return evaluator_.call_macro(definition_, closure_, arguments);
  }

 private:
  Evaluator& evaluator_;
  const Statement& definition_;
  ScopePtr closure_;
};

Value apply_unary(std::string_view symbol, const Value& operand) {
  if (symbol == "not") return !operand.truthy();
  return symbol == "-" ? negate(operand) : apply_operator("*", operand, 1);
}

Value make_dict(const Values& keys_and_values) {
  Entries entries;
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    set_entry(entries, keys_and_values[i], keys_and_values[i + 1]);
  }
  return Value(std::move(entries));
}

/// Removes the argument called `name` from `named`, and returns it.
std::optional<Value> take_named(Entries& named, std::string_view name) {
  for (auto entry = named.begin(); entry != named.end(); ++entry) {
    Sandbox::spend(kStepWork);
    if (entry->first.string() != name) continue;
    Value value = entry->second;
    named.erase(entry);
    return value;
  }
  return std::nullopt;
}

Flow Evaluator::run(const Block& block, const ScopePtr& scope, std::string& output) {
  const DepthGuard guard(depth_, kMaxEvaluationDepth);
  for (const Statement& statement : block) {
    line_ = statement.line;
    Sandbox::spend(kStepWork);
    if (const Flow flow = run(statement, scope, output); flow != Flow::finished) return flow;
  }
  return Flow::finished;
}

Flow Evaluator::run(const Statement& statement, const ScopePtr& scope, std::string& output) {
  switch (statement.kind) {
    case Statement::Kind::output:
      append(output, to_text(evaluate(*statement.value, *scope)));
      break;
    case Statement::Kind::choice: return run_choice(statement, scope, output);
    case Statement::Kind::branch: return run(statement.body, scope, output);
    case Statement::Kind::loop:
      return run_loop(statement, evaluate(*statement.value, *scope), 0, scope, output);
    case Statement::Kind::loop_break: return Flow::loop_break;
    case Statement::Kind::loop_continue: return Flow::loop_continue;
    case Statement::Kind::assign:
      assign(*statement.target, evaluate(*statement.value, *scope), *scope);
      break;
    case Statement::Kind::capture: return run_capture(statement, scope, output);
    case Statement::Kind::scope: return run_scope(statement, scope, output);
    case Statement::Kind::macro: scope->set(statement.name, make_macro(statement, scope)); break;
    case Statement::Kind::call: {
      const Value caller = make_macro(statement, scope);
      append(output, to_text(evaluate_call(*statement.value, *scope, &caller)));
      break;
    }
  }
  return Flow::finished;
}

Flow Evaluator::run_choice(const Statement& choice, const ScopePtr& scope, std::string& output) {
  for (const Statement& branch : choice.body) {
    if (!branch.condition || evaluate(*branch.condition, *scope).truthy()) {
      return run(branch, scope, output);
    }
  }
  return Flow::finished;
}

Values Evaluator::loop_items(const Statement& loop, const Value& sequence, const ScopePtr& scope) {
  if (!loop.condition) return sequence.iterate();
  const ScopePtr inner = Scope::inside(scope);
  Values items;
  for (const Value& item : sequence.iterate()) {
    assign(*loop.target, item, *inner);
    if (evaluate(*loop.condition, *inner).truthy()) items.push_back(item);
  }
  return items;
}

Flow Evaluator::run_loop(const Statement& loop, const Value& sequence, int64_t depth,
                         const ScopePtr& scope, std::string& output) {
  const DepthGuard guard(depth_, kMaxEvaluationDepth);
  LoopVariable::Recursion recursion;
  if (loop.is_recursive) {
    recursion = [this, &loop, depth, scope](const Value& children) {
      std::string text;
      run_loop(loop, children, depth + 1, scope, text);
      return Value(std::move(text));
    };
  }
  auto owned = std::make_unique<LoopVariable>(loop_items(loop, sequence, scope), depth, recursion);
  LoopVariable& state = *owned;
  const Value variable(std::move(owned));

  // Jinja runs `else` unless some turn reached the end of the body.
  bool finished_a_turn = false;
  while (const Value* item = state.advance()) {
    const ScopePtr turn = Scope::inside(scope);
    turn->set("loop", variable);
    assign(*loop.target, *item, *turn);
    const Flow flow = run(loop.body, turn, output);
    if (flow == Flow::loop_break) break;
    if (flow == Flow::finished) finished_a_turn = true;
  }
  return finished_a_turn ? Flow::finished : run(loop.else_body, Scope::inside(scope), output);
}

Flow Evaluator::run_capture(const Statement& capture, const ScopePtr& scope, std::string& output) {
  const ScopePtr inner = Scope::inside(scope);
  std::string text;
  if (const Flow flow = run(capture.body, inner, text); flow != Flow::finished) return flow;
  inner->set(kCapturedText, std::move(text));
  const Value filtered = evaluate(*capture.value, *inner);
  if (capture.target) {
    assign(*capture.target, filtered, *scope);
  } else {
    append(output, to_text(filtered));
  }
  return Flow::finished;
}

Flow Evaluator::run_scope(const Statement& statement, const ScopePtr& scope, std::string& output) {
  const ScopePtr inner = Scope::inside(scope);
  for (const ExpressionPtr& variable : statement.parameters) {
    inner->set(variable->name, evaluate(*variable, *scope));
  }
  return run(statement.body, inner, output);
}

Value Evaluator::make_macro(const Statement& macro, const ScopePtr& scope) {
  return Value(std::make_unique<Macro>(*this, macro, scope));
}

Value Evaluator::call_macro(const Statement& macro, const ScopePtr& closure,
                            const Arguments& arguments) {
  const ScopePtr scope = Scope::inside(closure);
  const size_t filled = std::min(arguments.positional.size(), macro.parameters.size());
  Arguments unused = arguments.without_first(filled);
  for (size_t i = 0; i < macro.parameters.size(); ++i) {
    const Expression& parameter = *macro.parameters[i];
    std::optional<Value> value =
        i < filled ? arguments.positional[i] : take_named(unused.named, parameter.name);
    if (!value && parameter.kind == Expression::Kind::keyword) value = evaluate(parameter, *scope);
    if (!value) value = Value::undefined(fmt::format("'{}' was not given", parameter.name));
    scope->set(parameter.name, *value);
  }
  if (auto caller = take_named(unused.named, "caller")) scope->set("caller", *caller);

  if (macro.takes_varargs) {
    scope->set("varargs", Value(unused.positional, Value::Kind::tuple));
  } else if (!unused.positional.empty()) {
    fail("macro '{}' takes at most {} arguments", macro.name, macro.parameters.size());
  }
  if (macro.takes_kwargs) {
    scope->set("kwargs", Value(unused.named));
  } else if (!unused.named.empty()) {
    fail("macro '{}' takes no argument '{}'", macro.name, unused.named.front().first.string());
  }
  std::string output;
  run(macro.body, scope, output);
  return output;
}

void Evaluator::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.kind == Expression::Kind::variable) {
    scope.set(target.name, value);
  } else if (target.kind == Expression::Kind::tuple) {
    const Values parts = value.iterate();
    if (parts.size() != target.operands.size()) {
      fail("expected {} values to unpack, found {}", target.operands.size(), parts.size());
    }
    for (size_t i = 0; i < parts.size(); ++i) assign(*target.operands[i], parts[i], scope);
  } else {
    evaluate(*target.operands[0], scope).object().set_attribute(target.constant.string(), value);
  }
}

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  line_ = expression.line;
  const DepthGuard guard(depth_, kMaxEvaluationDepth);
  Sandbox::spend(kStepWork);
  const auto operand = [&](size_t index) { return evaluate(*expression.operands[index], scope); };
  switch (expression.kind) {
    case Expression::Kind::constant: return expression.constant;
    case Expression::Kind::variable: return scope.get(expression.name);
    case Expression::Kind::captured: return scope.get(kCapturedText);
    case Expression::Kind::keyword: return operand(0);
    case Expression::Kind::comparisons: return evaluate_comparisons(expression, scope);
    case Expression::Kind::call:
    case Expression::Kind::filter:
    case Expression::Kind::test: return evaluate_call(expression, scope);
    case Expression::Kind::logical: {
      const Value left = operand(0);
      const bool is_decided = expression.name == "or" ? left.truthy() : !left.truthy();
      return is_decided ? left : operand(1);
    }
    case Expression::Kind::conditional:
      if (operand(1).truthy()) return operand(0);
      if (expression.operands.size() == 3) return operand(2);
      return Value::undefined("an inline 'if' was false and has no 'else'");
    default: return evaluate_strict(expression, scope);
  }
}

/// Evaluates the kinds that need the value of every operand.
Value Evaluator::evaluate_strict(const Expression& expression, const Scope& scope) {
  Values values;
  values.reserve(expression.operands.size());
  for (const ExpressionPtr& operand : expression.operands) {
    values.push_back(evaluate(*operand, scope));
  }
  line_ = expression.line;
  switch (expression.kind) {
    case Expression::Kind::list: return Value(std::move(values));
    case Expression::Kind::tuple: return Value(std::move(values), Value::Kind::tuple);
    case Expression::Kind::dict: return make_dict(values);
    case Expression::Kind::attribute: return get_attribute(values[0], expression.constant);
    case Expression::Kind::item: return get_item(values[0], values[1]);
    case Expression::Kind::slice: return get_slice(values[0], values[1], values[2], values[3]);
    case Expression::Kind::unary: return apply_unary(expression.name, values[0]);
    default: return apply_operator(expression.name, values[0], values[1]);
  }
}

Value Evaluator::evaluate_comparisons(const Expression& expression, const Scope& scope) {
  Value left = evaluate(*expression.operands[0], scope);
  for (size_t i = 1; i < expression.operands.size(); ++i) {
    const Expression& comparison = *expression.operands[i];
    Value right = evaluate(comparison, scope);
    if (!compare(comparison.name, left, right)) return false;
    left = std::move(right);
  }
  return true;
}

Value Evaluator::evaluate_call(const Expression& call, const Scope& scope, const Value* caller) {
  const Value subject = evaluate(*call.operands[0], scope);
  Arguments arguments = evaluate_arguments(call, scope);
  if (caller != nullptr) set_entry(arguments.named, "caller", *caller);
  line_ = call.line;
  if (call.kind == Expression::Kind::filter) return get_filter(call.name)(subject, arguments);
  if (call.kind == Expression::Kind::test) return get_test(call.name)(subject, arguments);
  return subject.object().call(arguments);
}

Arguments Evaluator::evaluate_arguments(const Expression& call, const Scope& scope) {
  Arguments arguments;
  for (size_t i = 1; i < call.operands.size(); ++i) {
    const Expression& argument = *call.operands[i];
    const Value value = evaluate(argument, scope);
    if (argument.kind != Expression::Kind::keyword) {
      arguments.positional.push_back(value);
    } else if (argument.name == "*") {
      for (const Value& item : value.iterate()) arguments.positional.push_back(item);
    } else if (argument.name == "**") {
      for (const auto& [name, item] : value.entries()) set_entry(arguments.named, name, item);
    } else {
      set_entry(arguments.named, argument.name, value);
    }
  }
  return arguments;
}

}  // namespace

std::string render_template(const Block& program, const Entries& variables) {
  const Sandbox sandbox;
  const ScopePtr scope = Scope::inside(nullptr);
  for (const auto& [name, value] : variables) scope->set(name.string(), value);
  Evaluator evaluator;
  std::string output;
  try {
    evaluator.run(program, scope, output);
  } catch (const Error& error) {
    fail("line {}: {}", evaluator.line(), error.what());
  }
  return output;
}

}  // namespace bitlens::jinja
