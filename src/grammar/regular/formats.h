#pragma once

#include <string>
#include <string_view>

namespace bitlens::grammar {

/// A regular expression for the strings that have one of JSON Schema's formats. Null for a format
/// that is unknown, and so only an annotation.
const std::string* find_format(std::string_view name);

}  // namespace bitlens::grammar
