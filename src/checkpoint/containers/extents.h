#pragma once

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

/// The parts of the bytes from `start` to `end` that no tensor has, in order. Throws if two tensors
/// overlap, which means a damaged header.
std::vector<Extent> gaps_between(std::vector<Extent> extents, uint64_t start, uint64_t end);

}  // namespace bitlens
