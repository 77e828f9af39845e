#pragma once

#include <span>
#include <vector>

#include "bitlens/array.h"
#include "forward/runtime/resident_adapter.h"
#include "forward/runtime/resident_steering.h"
#include "forward/state/sequence_cache.h"

namespace bitlens {

/// What stands for some consecutive tokens, such as a picture's.
struct GivenEmbeddings {
  int64_t first = 0;  ///< The index of the first of them in the sequence.
  /// Each is `[tokens, width]`. The first replaces the scaled rows of the embedding table, and
  /// level k is added to the residual after k layers.
  std::span<const Array> levels;
};

/// Consecutive tokens of one sequence, which a step runs.
///
/// Segments may share a cache if they start at the same index: each then finds the same past there,
/// and the last one leaves its own tokens.
struct Segment {
  SequenceCache* cache = nullptr;  ///< Null in a step that only looks up tables.
  int64_t first = 0;  ///< The index of its first token in the sequence, counting padding.
  int64_t tokens = 0;
  int64_t outputs = 0;  ///< How many of the last tokens go all the way.

  std::span<const Token> ids;  ///< `[tokens]`. Empty if nothing looks them up.
  std::span<const GivenEmbeddings> embeddings;
  std::optional<int64_t> second_text;  ///< The index at which the second text of a pair starts.
  /// `[tokens]`, for RoPE and learned positions. Empty: each token's index, less any padding.
  std::span<const int64_t> positions;
  std::span<const GridCell> cells;  ///< `[tokens]`: each one's place in a picture. Empty: none.
  GridSize grid;                    ///< For a tower: the patches, which any padding follows.
  /// From the start of the sequence to the end of the segment, with 0 for padding. Empty: none.
  std::span<const uint8_t> mask;
  /// `[tokens]`: the index of the last token that each attends to; see Attention::last_keys.
  /// Empty: itself.
  std::span<const int64_t> last_visible;

  const ResidentSteering* steering = nullptr;
  bool has_long_rope = false;  ///< It takes LongRoPE's frequencies for long sequences.
  const ResidentAdapter* adapter = nullptr;
};

}  // namespace bitlens
