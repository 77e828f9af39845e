#pragma once

// The weights that blocks are made of: their sizes, and what checkpoints call them.

#include <optional>
#include <string>
#include <vector>

#include "backends/operations.h"

namespace bitlens {

/// What a module is called, less the ".weight" and ".bias" of its tensors.
struct ModuleName {
  std::string transformers;  ///< Without wrappers such as "model.".
  std::string gguf;
};

struct NormSpec {
  ModuleName name;
  int64_t width = 0;
  float epsilon = 0;
  bool centre = false;
  bool has_bias = false;
  bool has_gain = true;
  bool adds_one = false;  ///< The gain is 1 + w. GGUF's converter has added the 1 already.
  float gain_factor = 1;
  int64_t groups = 1;  ///< Each of so many equal parts has its own divisor.
};

/// A few numbers for each channel, stored as `[channels, depth]` and held as f32 `[depth,
/// channels]`.
struct ArraySpec {
  ModuleName name;
  int64_t channels = 1;
  int64_t depth = 1;
  bool has_bias = false;
  /// It stands for −exp(w), which GGUF's converter has computed already.
  bool is_log_decay = false;
  bool gguf_may_omit = false;  ///< It is then all ones.
  /// If the tensor holds several arrays: how many channels it has, and where this array's start.
  int64_t fused_channels = 0;
  int64_t first_channel = 0;
};

/// Two stored numbers, between which values are held.
struct LimitsSpec {
  ArraySpec low;
  ArraySpec high;
};

/// A matrix `[rows, columns]`: an embedding table, or one plane of a projection.
struct LinearSpec {
  ModuleName name;
  int64_t rows = 0;
  int64_t columns = 0;
  bool has_bias = false;
  /// The module is a transformers Conv1D, which some checkpoints store as `[in, out]`.
  bool is_conv1d = false;
  /// If the module fuses several planes: how many rows it has, and where this plane's start.
  int64_t fused_rows = 0;
  int64_t first_row = 0;
  /// The planes take turns, once for each of so many heads. As a rule, GGUF's converter
  /// has sorted them.
  int64_t fused_heads = 1;
  bool gguf_keeps_turns = false;  ///< Its converter has not sorted this module's planes.
  int64_t stacked = 1;            ///< It may be stored as `[stacked, rows / stacked, columns]`.
  bool is_kernel = false;  ///< Of a convolution: its columns may be stored as several dimensions.
  std::optional<LimitsSpec> input_limits;
  std::optional<LimitsSpec> output_limits;
};

/// A place in a picture, in patches or in tokens.
struct GridCell {
  int64_t row = 0;
  int64_t column = 0;
};

struct GridSize {
  int64_t rows = 0;
  int64_t columns = 0;
};

/// What is added to a token's position, for one pair of RoPE: nothing, or a part of its GridCell.
enum class RopeAxis : uint8_t { sequence, row, column };

/// Rotary position encoding: pair i of a head turns by position · frequencies[i].
struct RopeSpec {
  std::vector<float> frequencies;
  float magnitude = 1;  ///< Multiplies what is rotated.
  Pairing pairing = Pairing::halves;

  // Two kinds of scaling depend on whether the sequence is longer than this.
  int64_t original_context = 0;
  /// LongRoPE: such a sequence has these frequencies, at every position.
  std::vector<float> long_frequencies;
  /// Dynamic NTK: each later position has its own, from a base that grows. 0: it is not used.
  float dynamic_factor = 0;
  float base = 0;

  /// What the config calls the scaling that went into the above, and its factor, for writers.
  std::string scaling;
  float factor = 1;

  std::vector<RopeAxis> axes;  ///< For each pair. Empty: all go by the sequence.
  int64_t parts = 1;           ///< Each of so many equal parts of a head pairs its own elements.

  bool operator==(const RopeSpec&) const = default;
};

/// down(f(gate(x)) · up(x)), or down(f(up(x))) without a gate.
struct ExpertSpec {
  std::optional<LinearSpec> gate;
  LinearSpec up;
  LinearSpec down;
};

/// Null for an absent part.
template <class Part>
const Part* pointer_to(const std::optional<Part>& part) {
  return part ? &*part : nullptr;
}

}  // namespace bitlens
