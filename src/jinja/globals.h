#pragma once

#include <optional>
#include <string_view>

#include "jinja/value.h"

namespace bitlens::jinja {

/// The function `name`, if it is one that every template may call: dict, namespace, range,
/// raise_exception or strftime_now.
std::optional<Value> find_global(std::string_view name);

}  // namespace bitlens::jinja
