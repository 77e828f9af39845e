#pragma once

#include <string_view>

#include "jinja/value.h"

namespace bitlens::jinja {

/// The members of a JSON object, as template variables. Keys keep their order at every depth.
Entries parse_variables(std::string_view json);

}  // namespace bitlens::jinja
