#include "checkpoint/containers/extents.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens {

std::vector<Extent> gaps_between(std::vector<Extent> extents, uint64_t start, uint64_t end) {
  std::erase_if(extents, [](const Extent& extent) { return extent.size == 0; });
  std::ranges::stable_sort(extents, {}, &Extent::start);
  extents.push_back({.start = end});
  std::vector<Extent> gaps;
  Extent earlier{.start = start};
  for (const Extent& extent : extents) {
    const uint64_t reached = earlier.start + earlier.size;
    if (extent.start < reached) fail("tensors {} and {} overlap", earlier.name, extent.name);
    if (extent.start > reached) gaps.push_back({.start = reached, .size = extent.start - reached});
    earlier = extent;
  }
  return gaps;
}

}  // namespace bitlens
