#pragma once

#include <optional>
#include <string_view>

#include "jinja/value.h"

namespace bitlens::jinja {

/// The Python method `name` of a string, list or dict, bound to `subject`, if there is one. One
/// that would change its subject is undefined, as in Jinja's immutable sandbox.
std::optional<Value> find_method(const Value& subject, std::string_view name);

}  // namespace bitlens::jinja
