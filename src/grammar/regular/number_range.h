#pragma once

#include "base/text/json.h"
#include "grammar/regular/dfa.h"

namespace bitlens::grammar {

/// The JSON numerals within a schema's `minimum`, `maximum`, their exclusive forms and
/// `multipleOf`. An integer has no fraction or exponent, and an exponent follows a single digit.
Dfa numerals_within(const OrderedJson& constraints, bool is_integer, Rules& budget);

}  // namespace bitlens::grammar
