#pragma once

#include <vector>

#include "model/spec.h"

namespace bitlens {

/// RoPE's table for `count` consecutive positions: `[count, 2 · pairs]`, cosines and then sines.
std::vector<float> tabulate_rotations(const RopeSpec& rope, int64_t first_position, int64_t count);

}  // namespace bitlens
