#pragma once

// What a JSON Schema's keywords say, apart from how values are spelled.

#include <set>
#include <string>

#include "base/text/json.h"
#include "grammar/number_range.h"

namespace bitlens::grammar {

/// The keywords of `schema` that constrain a value. Throws for one that cannot be enforced, or
/// that is of the wrong type.
OrderedJson constraints_of(const OrderedJson& schema);

/// The constraints of two schemas together. Throws if they overlap.
OrderedJson combine(const OrderedJson& first, const OrderedJson& second);

/// The names of the types that are allowed, or else those that the keywords are about.
std::set<std::string> types_of(const OrderedJson& constraints);

/// The values of `enum` or `const` that have an allowed type.
OrderedJson listed_values(const OrderedJson& constraints);

/// Whether no value can satisfy both, as their types, values or a required property show.
bool are_disjoint(const OrderedJson& first, const OrderedJson& second);

Bounds bounds_of(const OrderedJson& constraints);
int32_t count_of(const OrderedJson& constraints, const char* keyword, int32_t fallback);

}  // namespace bitlens::grammar
