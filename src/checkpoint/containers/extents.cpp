#include "checkpoint/containers/extents.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace bitlens {

void check_tensor_count(size_t count) {
  if (count > kMostTensors) fail("there are more than {} tensors", kMostTensors);
}

uint64_t check_apart(std::vector<Extent> extents) {
  std::erase_if(extents, [](const Extent& extent) { return extent.size == 0; });
  std::ranges::stable_sort(extents, {}, &Extent::start);
  Extent earlier;
  for (const Extent& extent : extents) {
    if (extent.start < earlier.start + earlier.size)
      fail("tensors {} and {} overlap", earlier.name, extent.name);
    earlier = extent;
  }
  return earlier.start + earlier.size;
}

}  // namespace bitlens
