// GLM-4.5 to 4.7: RoPE on half of each head, a few dense layers, and then experts that are ranked
// by biased sigmoids, beside a shared MLP.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ExpertsBlock glm_experts(LayerParts parts) {
  const Config config = parts.config;
  parts.config = config.with(
      "num_experts", static_cast<double>(config.size(
                         config.has("n_routed_experts") ? "n_routed_experts" : "num_experts")));
  const int64_t mlp_width = config.size("moe_intermediate_size");
  ExpertsBlock mixture = parts.experts("mlp.gate", "mlp.experts", mlp_width);
  RoutingSpec& routing = mixture.routing;
  routing.gating = Gating::sigmoid;
  routing.selection_bias = ArraySpec{
      parts.name("mlp.gate.e_score_correction_bias", "exp_probs_b.bias"), mixture.router.rows};
  routing.renormalizes = config.flag("norm_topk_prob", true);
  routing.sum_epsilon = 1e-20F;
  routing.factor = static_cast<float>(config.positive("routed_scaling_factor", 1));
  routing.groups = config.size("n_group", 1);
  routing.active_groups = config.size("topk_group", 1);
  if (mixture.router.rows % routing.groups != 0 || routing.active_groups > routing.groups ||
      mixture.router.rows / routing.groups * routing.active_groups < routing.active) {
    fail("a token cannot use {} of {} experts from {} of {} groups", routing.active,
         mixture.router.rows, routing.active_groups, routing.groups);
  }
  if (config.integer("n_shared_experts", 1) != 0)
    mixture.shared = parts.gated_mlp("mlp.shared_experts", "_shexp",
                                     mlp_width * config.size("n_shared_experts", 1));
  return mixture;
}

LayerSpec glm4_moe_layer(const LayerParts& parts) {
  const Config& config = parts.config;
  LayerSpec layer = parts.llama_layer({.qkv_bias = config.flag("attention_bias", false),
                                       .head_norms = config.flag("use_qk_norm", false)});
  Branch& second = layer.branch<MlpBlock>();
  second.norm = parts.norm("post_attention_layernorm", "post_attention_norm");
  if (parts.is_sparse(parts.index >= config.integer("first_k_dense_replace", 1)))
    second.block = glm_experts(parts);
  return layer;
}

ModelSpec describe_glm4_moe(const Config& given) {
  const Config config = without_prediction_layers(given).with_defaults(R"({
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "partial_rotary_factor": 0.5})");
  require_sigmoid_gating(config);
  ModelSpec spec = stack_layers(config, rms_norm(config), glm4_moe_layer);
  skip_prediction_layers(config, spec);
  return spec;
}

void complete_glm4_moe_config(Json& config, const StoredTensors& tensors) {
  config["attention_bias"] = tensors.contains("blk.0.attn_q.bias");
  config["use_qk_norm"] = tensors.contains("blk.0.attn_q_norm.weight");
}

}  // namespace

Family glm4_moe_family() {
  Family family{"glm4_moe", describe_glm4_moe, false};
  family.gguf.architecture = "glm4moe";
  family.gguf.defaults = R"({"norm_topk_prob": false})";
  family.gguf.complete_config = complete_glm4_moe_config;
  family.gguf.keys = {
      {"expert_gating_func", "/gguf_gating"},
      {"expert_group_count", "/n_group"},
      {"expert_group_used_count", "/topk_group"},
      {"expert_shared_count", "/n_shared_experts"},
      {"expert_weights_scale", "/routed_scaling_factor"},
      {"nextn_predict_layers", "/gguf_prediction_layers"},
  };
  return family;
}

}  // namespace bitlens
