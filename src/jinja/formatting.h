#pragma once

#include <string>
#include <string_view>

#include "jinja/arguments.h"

namespace bitlens::jinja {

/// Python's `pattern % values`, with the conversions s, r, d, i, o, x, X, e, f and g.
std::string format_percent(std::string_view pattern, const Value& values);

/// Python's `pattern.format(...)`, with fields that are empty, a position or a name.
std::string format_braces(std::string_view pattern, const Arguments& arguments);

}  // namespace bitlens::jinja
