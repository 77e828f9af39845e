#include "jinja/predicates.h"

#include <array>

#include "base/error.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

template <bool (*holds)(const Value&)>
Value unary_test(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return holds(subject);
}

template <bool (*holds)(const Value&, const Value&)>
Value binary_test(const Value& subject, const Arguments& arguments) {
  return holds(subject, arguments.bind({"other"})[0]);
}

template <Value::Kind kind>
bool has_kind(const Value& value) {
  return value.kind() == kind;
}

bool test_defined(const Value& value) { return !value.is_undefined(); }
bool test_number(const Value& value) { return value.is_number(); }
bool test_escaped(const Value& value) { return value.is_markup(); }
bool test_true(const Value& value) { return value.same_as(true); }
bool test_false(const Value& value) { return value.same_as(false); }
bool test_lower(const Value& value) { return is_lower(to_text(value)); }
bool test_upper(const Value& value) { return is_upper(to_text(value)); }
bool test_even(const Value& value) { return equal(apply_operator("%", value, 2), 0); }
bool test_odd(const Value& value) { return equal(apply_operator("%", value, 2), 1); }

// Jinja asks only whether the Python methods exist, and its undefined value has them all.
bool test_sequence(const Value& value) {
  return value.is_undefined() || value.is_string() || value.is_list_or_tuple() || value.is_dict();
}
bool test_iterable(const Value& value) { return test_sequence(value) || value.has_items(); }
bool test_callable(const Value& value) {
  return value.is_undefined() || (value.is_object() && value.object().is_callable());
}

bool test_unequal(const Value& left, const Value& right) { return compare("!=", left, right); }
bool test_less(const Value& left, const Value& right) { return compare("<", left, right); }
bool test_at_most(const Value& left, const Value& right) { return compare("<=", left, right); }
bool test_greater(const Value& left, const Value& right) { return compare(">", left, right); }
bool test_at_least(const Value& left, const Value& right) { return compare(">=", left, right); }
bool test_in(const Value& left, const Value& right) { return compare("in", left, right); }
bool test_same(const Value& left, const Value& right) { return left.same_as(right); }
bool test_divisible(const Value& left, const Value& right) {
  return equal(apply_operator("%", left, right), 0);
}

constexpr auto kTests = std::to_array<NamedBuiltin>({
    {"!=", binary_test<test_unequal>},
    {"<", binary_test<test_less>},
    {"<=", binary_test<test_at_most>},
    {"==", binary_test<equal>},
    {">", binary_test<test_greater>},
    {">=", binary_test<test_at_least>},
    {"boolean", unary_test<has_kind<Value::Kind::boolean>>},
    {"callable", unary_test<test_callable>},
    {"defined", unary_test<test_defined>},
    {"divisibleby", binary_test<test_divisible>},
    {"eq", binary_test<equal>},
    {"equalto", binary_test<equal>},
    {"escaped", unary_test<test_escaped>},
    {"even", unary_test<test_even>},
    {"false", unary_test<test_false>},
    {"float", unary_test<has_kind<Value::Kind::real>>},
    {"ge", binary_test<test_at_least>},
    {"greaterthan", binary_test<test_greater>},
    {"gt", binary_test<test_greater>},
    {"in", binary_test<test_in>},
    {"integer", unary_test<has_kind<Value::Kind::integer>>},
    {"iterable", unary_test<test_iterable>},
    {"le", binary_test<test_at_most>},
    {"lessthan", binary_test<test_less>},
    {"lower", unary_test<test_lower>},
    {"lt", binary_test<test_less>},
    {"mapping", unary_test<has_kind<Value::Kind::dict>>},
    {"ne", binary_test<test_unequal>},
    {"none", unary_test<has_kind<Value::Kind::none>>},
    {"number", unary_test<test_number>},
    {"odd", unary_test<test_odd>},
    {"sameas", binary_test<test_same>},
    {"sequence", unary_test<test_sequence>},
    {"string", unary_test<has_kind<Value::Kind::string>>},
    {"true", unary_test<test_true>},
    {"undefined", unary_test<has_kind<Value::Kind::undefined>>},
    {"upper", unary_test<test_upper>},
});

}  // namespace

Builtin get_test(std::string_view name) {
  const Builtin test = find_builtin(kTests, name);
  if (test == nullptr) fail("unknown test '{}'", name);
  return test;
}

}  // namespace bitlens::jinja
