#pragma once

#include "base/text/json.h"
#include "grammar/json_rules.h"

namespace bitlens::grammar {

/// Spellings of values that satisfy a JSON Schema. An object has the properties that its schema
/// declares, in that order, and others only if it declares none. Throws, naming it, for a keyword
/// that cannot be enforced.
RuleId compile_schema(const OrderedJson& schema, const JsonRules& json);

}  // namespace bitlens::grammar
