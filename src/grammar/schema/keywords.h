#pragma once

// What a JSON Schema's keywords say, apart from how values are spelled.

#include <set>
#include <string>

#include "base/text/json.h"

namespace bitlens::grammar {

/// The schema in `root` that a `$ref` names. Throws if there is none.
const OrderedJson& resolve_reference(const OrderedJson& root, const std::string& target);

/// The keywords of `schema` that constrain a value, as the draft of 2020 has them, but with
/// `pattern` and `format` as lists. Throws for one that is of the wrong type or not supported.
OrderedJson constraints_of(const OrderedJson& schema);

/// Whether `constraints` have a keyword that no grammar follows, such as `uniqueItems`.
bool needs_check(const OrderedJson& constraints);

/// The constraints of two schemas together.
OrderedJson combine(const OrderedJson& first, const OrderedJson& second);

/// The names of the types that are allowed, or else those that the keywords are about.
std::set<std::string> types_of(const OrderedJson& constraints);

/// Whether `value` is of the type with this name in JSON Schema.
bool has_type(const OrderedJson& value, const std::string& type);

/// Whether no value can satisfy both, as their types, values or a required property show.
bool are_disjoint(const OrderedJson& first, const OrderedJson& second);

/// Whether `format` yields to a pattern beside it. Zod's times have no zone, which RFC 3339
/// demands.
bool is_defined_by_pattern(const std::string& format, const OrderedJson& constraints);

int32_t count_of(const OrderedJson& constraints, const char* keyword, int32_t fallback);

}  // namespace bitlens::grammar
