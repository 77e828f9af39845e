#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bitlens {

/// One matrix or norm of a loaded model.
struct ModuleInfo {
  enum class Kind : uint8_t { matrix, rms_norm, layer_norm };

  /// After TransformerLens: "embed", "blocks.3.attn.q", "blocks.3.mlp.out", "ln_final" and so on.
  std::string name;
  Kind kind = Kind::matrix;
  int64_t rows = 0;  ///< A matrix is `[outputs, inputs]`, and a norm's gain `[1, width]`.
  int64_t columns = 0;
  bool has_bias = false;
  float epsilon = 0;  ///< Of a norm.
};

/// The sizes and settings of one layer that its modules do not show. A recurrent layer has no
/// heads.
struct LayerTraits {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t rotary_width = 0;  ///< The elements of a head that RoPE turns.
  int64_t window = 0;        ///< 0: none.
  float attention_scale = 1;
  float attention_cap = 0;  ///< 0: none.
  bool is_parallel = false;
  /// "silu", "gelu_tanh", "gelu_erf", "relu", "relu_squared" or "clamped_silu".
  std::string nonlinearity;
  int64_t experts = 0;
  int64_t active_experts = 0;
  /// Whether attention hands a constant in the values to its output unchanged. A sink or a gate
  /// scales it.
  bool passes_value_bias = true;
  float residual_scale = 1;  ///< Multiplies what each branch adds to the residual.
};

/// What an analysis needs to know of a model's mathematics.
struct ModelTraits {
  std::vector<LayerTraits> layers;
  float embedding_scale = 1;
  float logit_scale = 1;
  float logit_cap = 0;  ///< 0: none.
  /// Whether a pass can start at any layer from the residual alone. It cannot if layers read the
  /// tokens or another layer's keys.
  bool can_start_anywhere = true;
  /// Whether variants of a sequence can also share its past. They cannot with a recurrent layer.
  bool can_branch = true;
};

}  // namespace bitlens
