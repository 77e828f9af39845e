#pragma once

#include <cmath>

#include "grammar/rules.h"

namespace bitlens::grammar {

/// An interval that includes its ends.
struct Bounds {
  double least = -INFINITY;
  double most = INFINITY;
};

/// The numbers within `bounds` that have at most `decimals` decimal places and 15 digits in all.
RuleId numbers_within(const Bounds& bounds, int decimals, Rules& rules);

}  // namespace bitlens::grammar
