#pragma once

#include <span>
#include <vector>

#include "model/parts.h"

namespace bitlens {

/// base^(−i / pairs) for each pair i.
std::vector<float> rope_frequencies(float base, int64_t pairs);

/// RoPE's table for some positions: `[positions, 2 · pairs]`, cosines and then sines.
/// `is_long` picks LongRoPE's second set of frequencies. `cells` is empty, or has one for each
/// position.
std::vector<float> tabulate_rotations(const RopeSpec& rope, std::span<const int64_t> positions,
                                      bool is_long, std::span<const GridCell> cells = {});

}  // namespace bitlens
