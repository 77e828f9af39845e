#pragma once

#include "grammar/json_rules.h"

namespace bitlens::grammar {

/// The inside of the JSON strings that a regular expression matches from end to end. Throws for
/// look-arounds, back-references, word boundaries, properties, and classes that go beyond ASCII.
RuleId compile_pattern(std::string_view pattern, const JsonRules& json);

/// The inside of the JSON strings that have one of JSON Schema's formats. Throws for an unknown
/// one.
RuleId compile_format(std::string_view format, const JsonRules& json);

}  // namespace bitlens::grammar
