#pragma once

#include <string_view>

#include "jinja/syntax.h"

namespace bitlens::jinja {

/// Parses a template. Errors give their line. As in Jinja, an unknown filter or test is an error
/// here unless it is under a condition, where it is one only if rendering reaches it.
Block parse_template(std::string_view source);

}  // namespace bitlens::jinja
