// Cohere 2 MoE: Cohere 2 with a few dense layers first, and then experts beside a shared MLP.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/family.h"
#include "families/parts.h"
#include "families/settings.h"

namespace bitlens {
namespace {

/// Whether the setting `key` is `yes` and not `no`.
bool is_set_to(const Config& config, std::string_view key, std::string_view yes,
               std::string_view no) {
  return is_first_of_two(key, config.text(key), yes, no);
}

ExpertsBlock cohere_experts(const LayerParts& parts) {
  const Config& config = parts.config;
  const int64_t mlp_width = config.size("intermediate_size");
  const bool is_softmax = is_set_to(config, "expert_selection_fn", "softmax", "sigmoid");
  ExpertsBlock mixture = parts.experts("mlp.gate", "mlp.experts", mlp_width);
  mixture.routing.gating = is_softmax ? Gating::softmax : Gating::sigmoid;
  // Its softmax is over the chosen experts alone, which is the same as renormalizing.
  mixture.routing.renormalizes = config.flag("norm_topk_prob", true) || is_softmax;
  if (config.integer("num_shared_experts", 0) == 0) return mixture;
  mixture.shared = parts.gated_mlp("mlp.shared_experts", "_shexp",
                                   mlp_width * config.size("num_shared_experts"));
  if (is_set_to(config, "shared_expert_combination_strategy", "average", "sum"))
    mixture.sum_factor = 0.5;
  return mixture;
}

LayerSpec cohere2_moe_layer(const LayerParts& parts) {
  const Config& config = parts.config;
  const int64_t prefix = config.integer("first_k_dense_replace", 0);
  const int64_t prefix_period = config.size("prefix_dense_sliding_window_pattern", 1);
  const bool is_sparse = parts.is_sparse(parts.index >= prefix);
  const bool is_full =
      parts.index < prefix
          ? (parts.index + 1) % prefix_period == 0
          : (parts.index + 1 - prefix) % config.size("sliding_window_pattern", 4) == 0;
  const bool slides = parts.slides(!is_full);
  const bool has_bias = config.flag("attention_bias", false);

  LayerSpec layer;
  layer.add(parts.norm("input_layernorm", "attn_norm"),
            parts.attention({.qkv_bias = has_bias,
                             .output_bias = has_bias,
                             .slides = slides,
                             .has_rope = slides || (!is_sparse && prefix_period == 1),
                             .pairing = Pairing::adjacent}));
  if (is_sparse) {
    layer.add({}, cohere_experts(parts));
  } else {
    layer.add({}, parts.gated_mlp("mlp", "",
                                  config.size("prefix_dense_intermediate_size",
                                              config.size("intermediate_size"))));
  }
  layer.branches.back().is_parallel = true;
  return layer;
}

ModelSpec describe_cohere2_moe(const Config& given) {
  const Config config = given.with_defaults(R"({
    "head_dim": 128, "max_position_embeddings": 8192, "sliding_window": 4096,
    "tie_word_embeddings": true, "num_experts": 8, "num_experts_per_tok": 2,
    "expert_selection_fn": "softmax", "shared_expert_combination_strategy": "average"})");
  require_settings(config, R"({
    "position_embedding_type": ["rope_gptj"], "use_parallel_block": [true], "use_qk_norm": [false]})");
  const NormSpec norm =
      config.has("rms_norm_eps") ? rms_norm(config) : layer_norm(config, "layer_norm_eps", false);
  ModelSpec spec = stack_layers(config, norm, cohere2_moe_layer);
  spec.logit_scale = static_cast<float>(config.positive("logit_scale", 0.0625));
  return spec;
}

// GGUF's numbers for the function that turns a router's logits into weights. 0 is the default.
constexpr int64_t kSoftmaxGating = 1;
constexpr int64_t kSigmoidGating = 2;

void complete_cohere2_moe_config(Json& config, const StoredTensors& /*tensors*/) {
  const Config read(config);
  const int64_t gating = read.integer("expert_selection_fn", 0);
  if (gating < 0 || gating > kSigmoidGating) fail("unknown expert gating function {}", gating);
  config["expert_selection_fn"] = gating == kSoftmaxGating ? "softmax" : "sigmoid";
  config["prefix_dense_intermediate_size"] = read.size("intermediate_size");
  config["intermediate_size"] = read.size("moe_intermediate_size");
}

GgufValue cohere_gating(const ModelOutline& model) {
  if (!model.has_experts()) return {};
  return model.sparse.experts->routing.gating == Gating::softmax ? kSoftmaxGating : kSigmoidGating;
}

}  // namespace

Family cohere2_moe_family() {
  Family family{"cohere2_moe", describe_cohere2_moe};
  family.gguf.architecture = "cohere2moe";
  family.gguf.defaults = R"({"norm_topk_prob": false})";
  family.gguf.complete_config = complete_cohere2_moe_config;
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      {"logit_scale", "/logit_scale",
       [](const ModelOutline& model) -> GgufValue { return model.spec.logit_scale; }},
      {.name = "attention.sliding_window_pattern", .value = sliding_layers},
      {"expert_gating_func", "/expert_selection_fn", cohere_gating},
      {.name = "leading_dense_block_count",
       .value = [](const ModelOutline& model) -> GgufValue {
         return written_if(model.has_experts(), model.leading_dense_layers);
       }},
      {.name = "expert_weights_norm",
       .value = [](const ModelOutline& model) -> GgufValue {
         return model.has_experts() ? model.sparse.experts->routing.renormalizes : GgufValue();
       }},
      {"expert_shared_count", "/num_shared_experts",
       [](const ModelOutline& model) -> GgufValue {
         return model.sparse.mlp != nullptr ? model.sparse.mlp->up.rows / model.expert_width
                                            : GgufValue();
       }},
      {.name = "expert_shared_feed_forward_length",
       .value = [](const ModelOutline& model) -> GgufValue {
         return model.sparse.mlp != nullptr ? model.sparse.mlp->up.rows : GgufValue();
       }},
  };
  return family;
}

}  // namespace bitlens
