#pragma once

// The pieces that families are put together from.
//
// Name the type of a spec that is nested in another's initializer: `.q = LinearSpec{...}`. With
// bare braces, GCC 12 destroys it twice if a later initializer throws, as reading a setting may.

#include <string_view>

#include "checkpoint/config.h"
#include "model/spec.h"

namespace bitlens {

/// Makes the names of one layer's modules.
class LayerNames {
 public:
  /// `list` is what transformers calls the list of layers, such as "layers" or "h".
  LayerNames(std::string_view list, int64_t layer);

  ModuleName operator()(std::string_view transformers, std::string_view gguf) const;

 private:
  ModuleName prefix_;
};

/// The number of layers under `key`, within a bound that no model comes near.
int64_t layer_count(const Config& config, std::string_view key);

/// From transformers' name for it, such as "silu" or "gelu_new".
Nonlinearity nonlinearity_named(std::string_view name);

/// Cuts `fused` into consecutive planes of the rows that `planes` have now.
void split_fused(const LinearSpec& fused, std::initializer_list<LinearSpec*> planes);

/// What Llama's relatives do differently.
struct LlamaVariant {
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;                    ///< RMSNorm on each head of q and k.
  std::optional<int64_t> default_head_width;  ///< Absent: the width over the heads.
  int64_t default_context = 2048;
};

/// RMSNorm before attention and before a gated MLP, RoPE, and grouped queries.
ModelSpec llama_like(const Config& config, const LlamaVariant& variant);

}  // namespace bitlens
