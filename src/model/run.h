#pragma once

#include <span>
#include <vector>

#include "model/resident_steering.h"
#include "model/sequence_cache.h"

namespace bitlens {

/// Consecutive tokens of one sequence, which a step runs. The rows of a step's tensors are the
/// tokens of one run after another.
///
/// Runs may share a cache if they start at the same position: each then finds the same past there,
/// and the last one leaves its own tokens.
struct Run {
  /// Rows of a step's tensors.
  struct Stretch {
    int64_t first_row;
    int64_t rows;
  };

  SequenceCache* cache = nullptr;
  int64_t first_position = 0;  ///< Counting padding, as the cache does.
  int64_t tokens = 0;
  int64_t outputs = 0;  ///< How many of the last tokens go all the way.
  /// From the start of the sequence to the end of the run, with 0 for padding. Empty: none.
  std::span<const uint8_t> mask;
  const ResidentSteering* steering = nullptr;

  // The decoder sets these.
  int64_t first_row = 0;
  const float* device_mask = nullptr;

  Tensor rows_of(const Tensor& tensor) const { return tensor.slice(first_row, tokens); }

  /// Each token's position, not counting padding. Padding has that of the token before it.
  std::vector<int64_t> positions() const;

  /// The unbroken stretches of real tokens, or of padding.
  std::vector<Stretch> stretches(bool is_real) const;
};

}  // namespace bitlens
