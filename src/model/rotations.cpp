#include "model/rotations.h"

#include <cmath>

namespace bitlens {
namespace {

/// Dynamic NTK's frequencies for the last token of a sequence of `length`.
std::vector<float> dynamic_frequencies(const RopeSpec& rope, int64_t length) {
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const double overrun =
      static_cast<double>(length) / static_cast<double>(rope.original_context) - 1;
  const double growth = std::pow(1 + rope.dynamic_factor * overrun, pairs / (pairs - 1));
  return rope_frequencies(static_cast<float>(rope.base * growth), std::ssize(rope.frequencies));
}

int64_t offset_along(RopeAxis axis, const GridCell& cell) {
  if (axis == RopeAxis::sequence) return 0;
  return axis == RopeAxis::row ? cell.row : cell.column;
}

}  // namespace

std::vector<float> rope_frequencies(float base, int64_t pairs) {
  std::vector<float> frequencies(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    // In f32, as transformers has it: at long range, one unit in the last place shows.
    frequencies[pair] = 1 / std::pow(base, static_cast<float>(pair) / static_cast<float>(pairs));
  }
  return frequencies;
}

std::vector<float> tabulate_rotations(const RopeSpec& rope, std::span<const int64_t> positions,
                                      bool is_long, std::span<const GridCell> cells) {
  const std::vector<float>& fixed =
      is_long && !rope.long_frequencies.empty() ? rope.long_frequencies : rope.frequencies;
  const int64_t pairs = std::ssize(fixed);
  std::vector<float> table(positions.size() * 2 * pairs);
  for (int64_t row = 0; row < std::ssize(positions); ++row) {
    const int64_t position = positions[row];
    std::vector<float> dynamic;
    if (rope.dynamic_factor > 0 && position >= rope.original_context)
      dynamic = dynamic_frequencies(rope, position + 1);
    const std::vector<float>& frequencies = dynamic.empty() ? fixed : dynamic;
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const bool has_cell = !cells.empty() && !rope.axes.empty();
      const int64_t offset = has_cell ? offset_along(rope.axes[pair], cells[row]) : 0;
      const float angle = static_cast<float>(position + offset) * frequencies[pair];
      table[2 * row * pairs + pair] = std::cos(angle) * rope.magnitude;
      table[(2 * row + 1) * pairs + pair] = std::sin(angle) * rope.magnitude;
    }
  }
  return table;
}

}  // namespace bitlens
