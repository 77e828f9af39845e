#include "jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "jinja/formatting.h"
#include "jinja/printing.h"
#include "jinja/sandbox.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

[[noreturn]] void fail_operands(std::string_view symbol, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail("cannot apply '{}' to {} and {}", symbol, left.type_name(), right.type_name());
}

int64_t integer_arithmetic(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (symbol == "**") {
    result = 1;
    for (int64_t i = 0; i < right && !overflows; ++i) {
      Sandbox::spend(kStepWork);
      overflows = __builtin_mul_overflow(result, left, &result);
    }
  } else if (right == -1) {  // The hardware traps on the smallest integer divided by -1.
    overflows = symbol == "//" && __builtin_sub_overflow(int64_t{0}, left, &result);
  } else {
    // Python rounds a quotient down, where C++ rounds toward zero.
    const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
    if (symbol == "//") return left / right - (rounded_up ? 1 : 0);
    return left % right + (rounded_up ? right : 0);
  }
  if (overflows) fail("{} {} {} does not fit in 64 bits", left, symbol, right);
  return result;
}

double real_arithmetic(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "/") return left / right;
  if (symbol == "**") return std::pow(left, right);
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  if (symbol == "%") return std::copysign(remainder, right);
  return std::round((left - remainder) / right);
}

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  const bool divides = symbol == "/" || symbol == "//" || symbol == "%";
  if (divides && right.real() == 0) fail("division by zero");
  const bool is_fraction = symbol == "/" || (symbol == "**" && right.real() < 0);
  if (left.is_integer() && right.is_integer() && !is_fraction) {
    return integer_arithmetic(symbol, left.integer(), right.integer());
  }
  return real_arithmetic(symbol, left.real(), right.real());
}

Value concatenate(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    if (left.is_markup() || right.is_markup()) return Value::markup(to_html(left) + to_html(right));
    return left.string() + right.string();
  }
  if (!left.is_list_or_tuple() || left.kind() != right.kind()) fail_operands("+", left, right);
  Values items = left.items();
  for (const Value& item : right.items()) items.push_back(item);
  return Value(std::move(items), left.kind());
}

Value repeat_sequence(const Value& sequence, const Value& count) {
  if (sequence.is_string()) return repeat(sequence.string(), count.integer());
  if (!sequence.is_list_or_tuple()) fail_operands("*", sequence, count);
  const int64_t copies = sequence.truthy() ? std::max<int64_t>(count.integer(), 0) : 0;
  check_size(copies, sequence.items().size() * sizeof(Value));
  Values items;
  for (int64_t copy = 0; copy < copies; ++copy) {
    for (const Value& item : sequence.items()) items.push_back(item);
  }
  return Value(std::move(items), sequence.kind());
}

bool is_less(const Value& left, const Value& right) {
  Sandbox::spend(kStepWork);
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.real() < right.real();
  if (left.is_string() && right.is_string()) {
    Sandbox::spend(std::min(left.string().size(), right.string().size()));
    return left.string() < right.string();  // UTF-8 sorts as its code points do.
  }
  if (!left.is_list_or_tuple() || left.kind() != right.kind()) fail_operands("<", left, right);
  const Values& first = left.items();
  const Values& second = right.items();
  for (size_t i = 0; i < first.size() && i < second.size(); ++i) {
    if (!equal(first[i], second[i])) return is_less(first[i], second[i]);
  }
  return first.size() < second.size();
}

bool contains(const Value& container, const Value& part) {
  if (container.is_string()) {
    return find_first(container.string(), part.string()) != std::string::npos;
  }
  if (container.is_dict()) return find_entry(container.entries(), part) != nullptr;
  const Values items = container.iterate();
  return std::any_of(items.begin(), items.end(),
                     [&](const Value& item) { return equal(item, part); });
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return to_text(left) + to_text(right);
  if (left.is_number() && right.is_number()) return arithmetic(symbol, left, right);
  if (symbol == "+") return concatenate(left, right);
  if (symbol == "*" && right.is_integer()) return repeat_sequence(left, right);
  if (symbol == "*" && left.is_integer()) return repeat_sequence(right, left);
  if (symbol == "%" && left.is_string()) return format_percent(left.string(), right);
  fail_operands(symbol, left, right);
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return equal(left, right);
  if (symbol == "!=") return !equal(left, right);
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  const bool strictly = symbol.starts_with('<') ? is_less(left, right) : is_less(right, left);
  return strictly || (symbol.ends_with('=') && equal(left, right));
}

Value negate(const Value& number) {
  if (number.is_integer()) return integer_arithmetic("-", 0, number.integer());
  return -number.real();
}

int64_t truncate(const Value& number) {
  if (number.is_integer()) return number.integer();
  const bool fits = std::fabs(number.real()) < 0x1p63;
  if (!fits) fail("{} does not fit in a 64-bit integer", number.real());
  return static_cast<int64_t>(number.real());
}

std::vector<size_t> sorted_order(const Values& keys, bool reverse) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t first, size_t second) {
    return reverse ? is_less(keys[second], keys[first]) : is_less(keys[first], keys[second]);
  });
  return order;
}

}  // namespace bitlens::jinja
