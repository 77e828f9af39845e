#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace bitlens {

/// The number of elements. Throws for a negative dimension, or a product that no file could hold.
int64_t element_count(std::span<const int64_t> shape);

/// Such as "[320, 64]".
std::string shape_text(std::span<const int64_t> shape);

}  // namespace bitlens
