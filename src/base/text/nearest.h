#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bitlens {

/// Up to `count` of the `names` that take the fewest edits to reach from `wanted`, nearest first.
std::vector<std::string> nearest_names(std::string_view wanted, std::span<const std::string> names,
                                       size_t count = 3);

}  // namespace bitlens
