#include "checkpoint/containers/shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/limits.h"

namespace bitlens {

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 48;
  int64_t count = 1;
  for (const int64_t size : shape) {
    const bool in_range = size >= 0 && size <= kMaxElements;
    if (!in_range || __builtin_mul_overflow(count, size, &count) || count > kMaxElements) {
      fail("the shape {} is impossible", shape_text(shape));
    }
  }
  return count;
}

void check_tensor_count(size_t count) {
  if (count > kMostTensors) fail("there are more than {} tensors", kMostTensors);
}

std::string shape_text(std::span<const int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace bitlens
