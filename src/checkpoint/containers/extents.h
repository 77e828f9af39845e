#pragma once

// Checks on how many tensors there are, and where they lie in their file.

#include <cstdint>
#include <string_view>
#include <vector>

namespace bitlens {

/// The bytes of one tensor, from the start of its file.
struct Extent {
  std::string_view name;
  uint64_t start = 0;
  uint64_t size = 0;
};

void check_tensor_count(size_t count);

/// Throws if two tensors overlap, which means a damaged header. Returns where the last one ends, or
/// 0 if all are empty.
uint64_t check_apart(std::vector<Extent> extents);

}  // namespace bitlens
