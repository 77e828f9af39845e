#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace bitlens {

/// The number of elements. Throws for a negative dimension, or a product that no file could hold.
int64_t element_count(std::span<const int64_t> shape);

/// Throws if a model may not have that many tensors.
void check_tensor_count(size_t count);

/// Such as "[320, 64]".
std::string shape_text(std::span<const int64_t> shape);

}  // namespace bitlens
