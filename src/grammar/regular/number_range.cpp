#include "grammar/regular/number_range.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace bitlens::grammar {
namespace {

/// An exponent has two digits, so magnitudes beyond these cannot be written.
constexpr double kTiniest = 1e-99;
constexpr double kLargest = 1e99;

/// ±D.DDD × 10^exponent, exactly.
struct Decimal {
  /// A double stands for its shortest spelling.
  explicit Decimal(const OrderedJson& number) : is_negative(number.dump().starts_with('-')) {
    const std::string text = number.dump().substr(is_negative ? 1 : 0);
    const size_t mark = text.find('e');
    digits = text.substr(0, mark);
    exponent = static_cast<int>(std::min(digits.find('.'), digits.size())) - 1;
    if (mark != std::string::npos) exponent += std::stoi(text.substr(mark + 1));
    std::erase(digits, '.');
    for (; digits.starts_with('0'); --exponent) digits.erase(0, 1);
    digits.erase(digits.find_last_not_of('0') + 1);
  }

  bool is_negative;
  std::string digits;  ///< With no zero at either end. Empty for zero.
  int exponent = 0;
};

/// For numerals that agree with `bound` up to a digit that is greater or, with `or_equal`, to its
/// end. The point has the same place in both, and what follows is not matched.
std::string greater_digits(std::string_view bound, bool or_equal) {
  std::string forms;
  std::string same;
  for (const char place : bound) {
    if (place != '.' && place != '9') forms += fmt::format("{}[{:c}-9]|", same, place + 1);
    same += place == '.' ? std::string("\\.") : std::string(1, place);
  }
  if (or_equal) return forms + same;
  return forms + same + (bound.find('.') == std::string_view::npos ? "\\." : "") + "0*[1-9]";
}

/// For a numeral with no sign, from its start, that exceeds the magnitude of `bound`.
std::string greater_magnitude(const Decimal& bound, bool or_equal) {
  if (bound.digits.empty()) return or_equal ? "\\d" : "[0.]*[1-9]";
  const auto with_point = [](std::string digits, size_t whole) {
    return digits.size() > whole ? digits.insert(whole, ".")
                                 : digits.append(whole - digits.size(), '0');
  };
  const size_t whole = std::max(bound.exponent, 0) + 1;
  const std::string padded = std::string(std::max(-bound.exponent, 0), '0') + bound.digits;
  const std::string plain =
      fmt::format(R"((?![\d.]*[eE])(\d{{{}}}|(?=\d{{{}}}(?!\d))({})))", whole + 1, whole,
                  greater_digits(with_point(padded, whole), or_equal));

  const auto power = [](int exponent) {
    const char* sign = exponent == 0 ? "[+-]?" : exponent < 0 ? "-" : "\\+?";
    return fmt::format("{}{}{}", sign, std::abs(exponent) < 10 ? "0?" : "", std::abs(exponent));
  };
  std::string higher = "[]";
  for (int exponent = bound.exponent + 1; exponent <= 99; ++exponent)
    higher += "|" + power(exponent);
  return fmt::format(R"({}|[\d.]+[eE]({})$|({})[\d.]*[eE]{}$)", plain, higher,
                     greater_digits(with_point(bound.digits, 1), or_equal), power(bound.exponent));
}

/// For numerals on the allowed side of `limit`.
std::string bound_pattern(OrderedJson limit, bool is_lower, bool is_exclusive, bool is_integer) {
  auto value = limit.get<double>();
  // A numeral just inside the limit would be read as the limit itself.
  if (is_exclusive && !is_integer && value != 0) {
    limit = value = std::nextafter(value, is_lower ? INFINITY : -INFINITY);
    is_exclusive = false;
  }
  const bool is_far_side = (value < 0) == is_lower;
  if (std::abs(value) > kLargest) {
    if (!is_far_side) return "[]";
    limit = std::copysign(kLargest, value);
  } else if (value != 0 && std::abs(value) < kTiniest) {
    limit = is_far_side ? 0 : std::copysign(kTiniest, value);
    is_exclusive = false;
  }
  const Decimal bound(limit);
  const auto beyond = [&](bool or_equal) { return greater_magnitude(bound, or_equal); };
  const char* near_sign = is_lower ? "(?!-)" : "-";
  const char* far_sign = is_lower ? "-" : "(?!-)";
  if (bound.digits.empty() ? is_exclusive : bound.is_negative != is_lower)
    return fmt::format("^{}({})", near_sign, beyond(!is_exclusive));
  return fmt::format("^(?!{}({}))", far_sign, beyond(is_exclusive));
}

/// Those of the numerals, which have no exponent, that `step` divides.
std::optional<Dfa> multiples(const Dfa& numerals, const Decimal& step) {
  const int decimals = std::max<int>(std::ssize(step.digits) - 1 - step.exponent, 0);
  const int digits = step.exponent + 1 + decimals;
  if (digits > 9 || decimals > 30) return std::nullopt;
  const int64_t modulus = std::stoll(step.digits + std::string(digits - step.digits.size(), '0'));
  // A state of `numerals`, the remainder of the digits so far, and how many follow the point.
  using Place = std::tuple<int32_t, int64_t, int>;
  constexpr int kBeforePoint = -1;
  std::vector<Place> places = {{0, 0, kBeforePoint}};
  std::map<Place, int32_t> numbers;
  Dfa dfa;
  for (size_t index = 0; index < places.size(); ++index) {
    if (index == Dfa::kMostStates) return std::nullopt;
    const auto [from, remainder, seen] = places[index];
    int64_t last = remainder;
    for (int missing = std::max(seen, 0); missing < decimals; ++missing) last = 10 * last % modulus;
    Dfa::State state{numerals.states[from].accepts && last == 0};
    for (const auto& [to, characters] : numerals.states[from].moves) {
      for (const char code : std::string_view("-.0123456789")) {
        if (!characters.contains(code) || (seen == decimals && code != '0')) continue;
        Place next(to, remainder, code == '.' ? 0 : seen);
        if (code >= '0' && seen < decimals)
          next = {to, (10 * remainder + code - '0') % modulus, seen < 0 ? seen : seen + 1};
        const auto [number, is_new] = numbers.try_emplace(next, places.size());
        if (is_new) places.push_back(next);
        state.moves[number->second] = state.moves[number->second] | Characters(code, code);
      }
    }
    dfa.states.push_back(std::move(state));
  }
  return dfa;
}

}  // namespace

Dfa numerals_within(const OrderedJson& constraints, bool is_integer, Rules& budget) {
  const bool has_step = constraints.contains("multipleOf");
  // A bound on the digits keeps a model from getting stuck in them, but multiplies the remainders.
  std::string syntax = has_step ? R"((0|[1-9]\d*))" : R"((0|[1-9]\d{0,39}))";
  if (!is_integer) syntax += has_step ? R"((\.\d+)?)" : R"((\.\d+)?|[1-9](\.\d+)?[eE][+-]?\d\d?)";
  std::vector<std::string> patterns = {"^-?(" + syntax + ")$"};
  for (const std::string keyword : {"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"}) {
    if (!constraints.contains(keyword)) continue;
    patterns.push_back(bound_pattern(constraints[keyword], keyword.ends_with("inimum"),
                                     keyword.starts_with("exclusive"), is_integer));
  }
  std::optional<Dfa> bounded = Dfa::of_patterns(patterns, budget);
  if (!bounded) {
    bounded = Dfa::of_patterns(std::span(patterns).first(1), budget);
    bounded.value().is_exact = false;
  }
  if (!has_step) return *bounded;
  std::optional<Dfa> stepped = multiples(*bounded, Decimal(constraints["multipleOf"]));
  budget.spend(100 * (stepped ? stepped->states.size() : Dfa::kMostStates));
  const bool is_exact = bounded->is_exact && stepped;
  Dfa result = stepped.value_or(*bounded);
  result.is_exact = is_exact;
  return result;
}

}  // namespace bitlens::grammar
