#include "model/rotations.h"

#include <cmath>

namespace bitlens {

std::vector<float> tabulate_rotations(const RopeSpec& rope, int64_t first_position, int64_t count) {
  const int64_t pairs = std::ssize(rope.frequencies);
  std::vector<float> table(count * 2 * pairs);
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(first_position + row) * rope.frequencies[pair];
      table[2 * row * pairs + pair] = std::cos(angle) * rope.magnitude;
      table[(2 * row + 1) * pairs + pair] = std::sin(angle) * rope.magnitude;
    }
  }
  return table;
}

}  // namespace bitlens
