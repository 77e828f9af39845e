#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bitlens {

/// How far `name` is from `wanted`. Leaving out a part of a name is the commonest slip, so a
/// missing letter costs 1, and a wrong one 4.
size_t edit_cost(std::string_view wanted, std::string_view name);

/// Up to `count` of the `names` that take the fewest edits to reach from `wanted`, nearest first.
std::vector<std::string> nearest_names(std::string_view wanted, std::span<const std::string> names,
                                       size_t count = 3);

}  // namespace bitlens
