#pragma once

// A model's mathematics as data. A family fills this in; the one decoder runs it.

#include <algorithm>
#include <map>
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
  /// The planes take turns, once for each of so many heads. GGUF's converter has sorted them.
  int64_t fused_heads = 1;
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
};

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

  bool operator==(const RopeSpec&) const = default;
};

struct AttentionSpec {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  float scale = 1;
  float cap = 0;       ///< Scores become cap · tanh(score / cap). 0: they stay.
  int64_t window = 0;  ///< A token sees this many keys, its own included. 0: all.
  LinearSpec q;
  std::optional<LinearSpec> k;  ///< Absent: the keys and values are those of `source_layer`.
  std::optional<LinearSpec> v;  ///< Absent: the values are k's output too.
  LinearSpec o;
  int64_t source_layer = 0;
  /// Over each head, before RoPE.
  std::optional<NormSpec> q_norm;
  std::optional<NormSpec> k_norm;
  std::optional<NormSpec> v_norm;
  std::optional<RopeSpec> rope;
};

/// Mamba-1, with norms on what selects: see Convolution and Scan.
struct MambaSpec {
  LinearSpec x;
  LinearSpec gate;
  ArraySpec convolution;
  LinearSpec step_down;  ///< With `b` and `c`, this reads the convolved x.
  LinearSpec b;
  LinearSpec c;
  NormSpec step_norm;
  NormSpec b_norm;
  NormSpec c_norm;
  LinearSpec step_up;
  ArraySpec decay;
  ArraySpec skip;
  LinearSpec out;
};

/// down(f(gate(x)) · up(x)), or down(f(up(x))) without a gate.
struct MlpSpec {
  Nonlinearity nonlinearity = Nonlinearity::silu;
  std::optional<LinearSpec> gate;
  LinearSpec up;
  LinearSpec down;
};

/// Gated MLPs of one size, of which a router picks `active` for each token: see Routing.
struct ExpertsSpec {
  LinearSpec router;
  std::vector<MlpSpec> experts;
  int64_t active = 0;
  Gating gating = Gating::softmax;
  bool renormalizes = false;
  std::optional<ArraySpec> scales;
  /// Each of these two takes the place of the layer's `mlp_norm`.
  std::optional<NormSpec> router_norm;
  std::optional<NormSpec> input_norm;
  std::optional<NormSpec> output_norm;

  // Beside a dense MLP, the result is sum_factor · (experts + dense_norm(MLP)).
  std::optional<NormSpec> dense_norm;
  float sum_factor = 1;
};

/// Adds norm(down(f(gate(residual)) · the layer's own input)) to the residual.
struct LayerInputSpec {
  Nonlinearity nonlinearity = Nonlinearity::gelu_tanh;
  LinearSpec gate;
  LinearSpec down;
  NormSpec norm;
};

/// Attention or Mamba; then an MLP, experts or both. Each branch adds its result to the residual.
struct LayerSpec {
  NormSpec attention_norm;
  std::optional<AttentionSpec> attention;
  std::optional<MambaSpec> mamba;
  std::optional<NormSpec> attention_post_norm;

  bool is_parallel = false;          ///< Both branches read the residual as the layer finds it.
  std::optional<NormSpec> mlp_norm;  ///< Absent: a parallel layer's branches share one norm.
  std::optional<MlpSpec> mlp;
  std::optional<ExpertsSpec> experts;
  std::optional<NormSpec> mlp_post_norm;

  std::optional<LayerInputSpec> own_input;
  std::optional<ArraySpec> output_scale;  ///< One number, which multiplies the residual.

  /// Whether later tokens need anything that this layer computes for earlier ones.
  bool has_state() const { return mamba || attention->k; }
};

/// Every layer's own input, side by side: with p columns each, and d the model's width,
/// (√p · embedding(token) + norm(projection(the first residual) / √d)) / √2.
struct LayerInputsSpec {
  LinearSpec embedding;
  LinearSpec projection;
  NormSpec norm;
};

struct ModelSpec {
  std::string family;
  int64_t trained_context = 0;
  LinearSpec embedding;  ///< `[vocabulary, width]`
  float embedding_scale = 1;
  std::optional<LinearSpec> positions;  ///< Learned: `[trained_context, width]`.
  std::optional<LayerInputsSpec> layer_inputs;
  std::vector<LayerSpec> layers;
  NormSpec final_norm;
  std::optional<LinearSpec> head;  ///< Absent: tied to the embedding.
  float logit_scale = 1;
  float logit_cap = 0;
  bool residual_exceeds_f16 = false;  ///< Under f16, it and its branches are then held in f32.

  /// Endings of the names of tensors that a checkpoint may hold, but that are not weights.
  std::vector<std::string> ignored_tensors;
  /// Words between the dots of tensor names, and the words of this spec that they stand for.
  std::map<std::string, std::string, std::less<>> synonyms;

  int64_t width() const { return embedding.columns; }
  int64_t vocabulary() const { return embedding.rows; }

  /// Whether some layer attends to the keys and values of another.
  bool shares_keys() const { return !std::ranges::all_of(layers, &LayerSpec::has_state); }

  /// Past this layer's state, a token goes on only if its logits are wanted.
  int64_t last_stateful_layer() const {
    int64_t layer = std::ssize(layers) - 1;
    while (layer > 0 && !layers[layer].has_state()) --layer;
    return layer;
  }
};

/// Null for an absent part.
template <class Part>
const Part* pointer_to(const std::optional<Part>& part) {
  return part ? &*part : nullptr;
}

}  // namespace bitlens
