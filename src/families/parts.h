#pragma once

// The pieces that families are put together from.
//
// Name the type of a spec that is nested in another's initializer: `.q = LinearSpec{...}`. With
// bare braces, GCC 12 destroys it twice if a later initializer throws, as reading a setting may.

#include <functional>
#include <string_view>

#include "checkpoint/config.h"
#include "forward/blocks/attention.h"
#include "forward/blocks/experts.h"
#include "model/spec.h"

namespace bitlens {

/// A family's kind of norm, at the model's width and without a name.
NormSpec rms_norm(const Config& config);
NormSpec layer_norm(const Config& config, std::string_view epsilon_key, bool has_bias);

/// Whether `value`, of the setting `key`, is `yes`. Throws unless it is that or `no`.
bool is_first_of_two(std::string_view key, std::string_view value, std::string_view yes,
                     std::string_view no);

/// Makes `planes` consecutive parts of the module `fused`, each keeping the number of rows it has.
void split_fused(const LinearSpec& fused, std::initializer_list<LinearSpec*> planes);

/// The settings without the multi-token prediction layers, which GGUF counts among its blocks.
Config without_prediction_layers(const Config& config);

/// Makes a spec pass over the tensors of the multi-token prediction layers that `config` counts.
void skip_prediction_layers(const Config& config, ModelSpec& spec);

/// Throws unless the settings allow biased sigmoid routing. GGUF's `expert_gating_func` is read as
/// `gguf_gating`.
void require_sigmoid_gating(const Config& config);

/// What Llama's relatives do differently.
struct LlamaVariant {
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;  ///< A norm on each head of q and k.
  bool slides = false;      ///< Attention sees only the last `sliding_window` keys.
  bool has_rope = true;
  bool has_local_rope = false;  ///< Its RoPE is the one for sliding layers: see describe_rope().
  Pairing pairing = Pairing::halves;
  std::string_view module = "self_attn";  ///< What transformers calls the attention.
};

/// Makes the parts of one layer, named and sized as Llama's relatives have them.
struct LayerParts {
  Config config;  ///< With the layer's own settings on top.
  NormSpec norm_kind;
  int64_t index = 0;
  std::string_view list = "layers";  ///< What transformers calls the list of layers.
  int64_t blocks_before = 0;         ///< GGUF's blocks that come before the list's.

  int64_t width() const { return norm_kind.width; }

  ModuleName name(std::string_view transformers, std::string_view gguf) const;

  /// A width of 0 is the model's.
  NormSpec norm(std::string_view transformers, std::string_view gguf, int64_t width = 0) const;

  /// Whether the layer's entry in the list `key` is `yes` and not `no`; without the list,
  /// `fallback`.
  bool is_listed_as(std::string_view key, std::string_view yes, std::string_view no,
                    bool fallback) const;

  /// Whether the layer has a window: by `layer_types` if that is given, else by `fallback`.
  bool slides(bool fallback) const;

  /// Whether it has experts: by `mlp_layer_types`, else by `fallback`.
  bool is_sparse(bool fallback) const {
    return is_listed_as("mlp_layer_types", "sparse", "dense", fallback);
  }

  /// By `hidden_act`, or another key that holds transformers' name for one.
  Nonlinearity nonlinearity(std::string_view key = "hidden_act") const;

  AttentionBlock attention(const LlamaVariant& variant) const;

  /// `module`.gate_proj and its like, or ffn_gate`gguf_suffix`.
  MlpBlock gated_mlp(std::string_view module, std::string_view gguf_suffix, int64_t mlp_width,
                     bool has_bias = false) const;

  MlpBlock ungated_mlp(std::string_view up, std::string_view down, bool has_bias = true) const;

  /// `num_experts_per_tok` of `num_experts` MLPs, `module`.N, chosen by a softmax.
  ExpertsBlock experts(std::string_view router, std::string_view module, int64_t mlp_width) const;

  /// Two branches, attention and a gated MLP, each after a norm.
  LayerSpec llama_layer(const LlamaVariant& variant) const;
};

/// An embedding, `num_hidden_layers` layers, a last norm and a head, under Llama's names.
ModelSpec stack_layers(const Config& config, const NormSpec& norm_kind,
                       const std::function<LayerSpec(LayerParts)>& describe_layer);

}  // namespace bitlens
