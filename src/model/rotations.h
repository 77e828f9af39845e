#pragma once

#include <span>
#include <vector>

#include "model/spec.h"

namespace bitlens {

/// base^(−i / pairs) for each pair i.
std::vector<float> rope_frequencies(float base, int64_t pairs);

/// RoPE's table for positions that never fall: `[positions, 2 · pairs]`, cosines and then sines.
/// `is_long` picks LongRoPE's second set of frequencies.
std::vector<float> tabulate_rotations(const RopeSpec& rope, std::span<const int64_t> positions,
                                      bool is_long);

/// The most tokens that a sequence can have before LongRoPE counts it as long, if the model uses
/// it.
std::optional<int64_t> longest_short_sequence(const ModelSpec& spec);

/// The tokens of a sequence that can run with one set of frequencies.
struct Leg {
  int64_t end;
  bool is_long;
};

/// A token's logits are those of the sequence that ends with it, whatever follows. So those that
/// are wanted from `first_output` on, of `length` tokens, may take a short leg and then a long one.
Leg next_leg(const ModelSpec& spec, int64_t first_output, int64_t length);

}  // namespace bitlens
