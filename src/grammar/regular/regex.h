#pragma once

#include <string>

#include "grammar/regular/terms.h"
#include "grammar/rules.h"

namespace bitlens::grammar {

/// The texts in which an ECMAScript regular expression matches anywhere. Back-references, word
/// boundaries and look-behinds match more than they should, and clear `is_exact`. Throws
/// TooIntricate for what it cannot read.
Term parse_regex(std::string_view pattern, Terms& terms, Rules& budget, bool& is_exact);

/// A regular expression for just `text`.
std::string escape_regex(std::string_view text);

}  // namespace bitlens::grammar
