#pragma once

#include <optional>
#include <string>

#include "base/text/json.h"

namespace bitlens::grammar {

/// Why `value` does not satisfy `schema`, whose references are within `root`; nothing if it does.
/// Throws for a faulty schema, or if finding out would take too long.
std::optional<std::string> find_violation(const OrderedJson& value, const OrderedJson& schema,
                                          const OrderedJson& root);

/// Throws an InvalidReply unless `text` is JSON that satisfies `schema`.
void check_against_schema(std::string_view text, const OrderedJson& schema);

}  // namespace bitlens::grammar
