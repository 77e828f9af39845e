#pragma once

#include <string_view>

#include "jinja/arguments.h"

namespace bitlens::jinja {

/// The filter that `value | name` applies. Throws, naming it, if there is none.
Builtin get_filter(std::string_view name);

/// The filter `name` among those that work on sequences and dicts, or null.
Builtin find_sequence_filter(std::string_view name);

}  // namespace bitlens::jinja
