#pragma once

// A model's mathematics as data. A family fills this in; the one decoder runs it.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/operations.h"
#include "bitlens/inspect.h"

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
};

/// Rotary position encoding: pair i of a head turns by position · frequencies[i].
struct RopeSpec {
  std::vector<float> frequencies;
  float magnitude = 1;  ///< Multiplies what is rotated.
};

struct AttentionSpec {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  float scale = 1;
  LinearSpec q;
  LinearSpec k;
  LinearSpec v;
  LinearSpec o;
  /// Over each head, before RoPE.
  std::optional<NormSpec> q_norm;
  std::optional<NormSpec> k_norm;
  std::optional<size_t> rope;  ///< An index into ModelSpec::ropes.
};

/// down(f(gate(x)) · up(x)), or down(f(up(x))) without a gate.
struct MlpSpec {
  Nonlinearity nonlinearity = Nonlinearity::silu;
  std::optional<LinearSpec> gate;
  LinearSpec up;
  LinearSpec down;
};

struct LayerSpec {
  NormSpec attention_norm;
  AttentionSpec attention;
  NormSpec mlp_norm;
  MlpSpec mlp;
};

struct ModelSpec {
  std::string family;
  int64_t trained_context = 0;
  LinearSpec embedding;                 ///< `[vocabulary, width]`
  std::optional<LinearSpec> positions;  ///< Learned: `[trained_context, width]`.
  std::vector<RopeSpec> ropes;
  std::vector<LayerSpec> layers;
  NormSpec final_norm;
  std::optional<LinearSpec> head;  ///< Absent: tied to the embedding.
  /// Endings of the names of tensors that a checkpoint may hold, but that are not weights.
  std::vector<std::string> ignored_tensors;

  int64_t width() const { return embedding.columns; }
  int64_t vocabulary() const { return embedding.rows; }
};

/// A matrix and what it is for: "embedding", "positions", "head", "q", "k", "gate" and so on.
struct RoleSpec {
  std::string_view role;
  const LinearSpec* linear;
};

/// Planes that read one input.
struct ProjectionSpec {
  std::optional<int64_t> layer;
  std::vector<RoleSpec> planes;
};

/// Every matrix of a model, the embedding and the head first.
std::vector<ProjectionSpec> list_projections(const ModelSpec& spec);

std::vector<const NormSpec*> list_norms(const ModelSpec& spec);

ModelShape shape_of(const ModelSpec& spec);

}  // namespace bitlens
