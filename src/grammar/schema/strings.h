#pragma once

#include "grammar/json_rules.h"

namespace bitlens::grammar {

/// What stands between the quotes of the strings that have a schema's lengths, patterns and
/// formats. Where it leaves one of those out, it clears `is_exact`.
RuleId compile_string(const OrderedJson& constraints, const JsonRules& json, bool& is_exact);

}  // namespace bitlens::grammar
