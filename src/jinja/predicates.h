#pragma once

#include <string_view>

#include "jinja/arguments.h"

namespace bitlens::jinja {

/// The Jinja test that `value is name` applies. Throws, naming it, if there is none.
Builtin get_test(std::string_view name);

}  // namespace bitlens::jinja
