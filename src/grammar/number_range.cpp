#include "grammar/number_range.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/error.h"

namespace bitlens::grammar {
namespace {

constexpr int64_t kLargestUnits = 999'999'999'999'999;  // A double holds these exactly.

std::string with_every_digit(std::string_view numeral, char digit) {
  std::string changed(numeral);
  std::ranges::replace_if(
      changed, [](char place) { return place != '.'; }, digit);
  return changed;
}

/// The numerals from `low` to `high`, which have one length and any point in one place.
RuleId numerals_between(std::string_view low, std::string_view high, Rules& rules) {
  if (low.empty()) return rules.text("");
  const std::string zeros = with_every_digit(low.substr(1), '0');
  const std::string nines = with_every_digit(low.substr(1), '9');
  const auto branch = [&](int first, int last, std::string_view from, std::string_view to) {
    return rules.sequence(
        {rules.byte(bytes_between(first, last)), numerals_between(from, to, rules)});
  };
  if (low[0] == high[0] || (low.substr(1) == zeros && high.substr(1) == nines))
    return branch(low[0], high[0], low.substr(1), high.substr(1));
  return rules.choice({branch(low[0], low[0], low.substr(1), nines),
                       branch(low[0] + 1, high[0] - 1, zeros, nines),
                       branch(high[0], high[0], zeros, high.substr(1))});
}

/// Numbers of zero or more, counted in units of the last of `decimals` places.
RuleId magnitudes_between(int64_t low, int64_t high, int decimals, Rules& rules) {
  const auto numeral_of = [&](int64_t units) {
    std::string numeral = fmt::format("{:0{}}", units, decimals + 1);
    return decimals > 0 ? numeral.insert(numeral.size() - decimals, ".") : numeral;
  };
  std::vector<RuleId> lengths;
  for (int64_t nines = 9; low <= high; nines = 10 * nines + 9) {
    if (nines < low || numeral_of(nines + 1).size() == numeral_of(low).size()) continue;
    lengths.push_back(numerals_between(numeral_of(low), numeral_of(std::min(nines, high)), rules));
    low = nines + 1;
  }
  return rules.choice(lengths);
}

/// The fewest units that a parser reads as `least` or more.
int64_t units_from(double least, int decimals) {
  const double scale = std::pow(10.0, decimals);
  constexpr double kBeyond = kLargestUnits + 2;
  auto units = static_cast<int64_t>(std::clamp(least * scale, -kBeyond, kBeyond)) - 1;
  while (units <= kLargestUnits && static_cast<double>(units) / scale < least) ++units;
  return std::max(units, -kLargestUnits);
}

}  // namespace

RuleId numbers_within(const Bounds& bounds, int decimals, Rules& rules) {
  if (bounds.least > kLargestUnits || bounds.most < -kLargestUnits)
    fail("a bounded number may have at most 15 digits");
  std::vector<RuleId> forms;
  for (int places = 0; places <= decimals; ++places) {
    const int64_t low = units_from(bounds.least, places);
    const int64_t high = -units_from(-bounds.most, places);
    forms.push_back(magnitudes_between(std::max<int64_t>(low, 0), high, places, rules));
    const RuleId below = magnitudes_between(std::max<int64_t>(-high, 1), -low, places, rules);
    forms.push_back(rules.sequence({rules.text("-"), below}));
  }
  return rules.choice(forms);
}

}  // namespace bitlens::grammar
