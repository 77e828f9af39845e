#include "families/biased_routing.h"

#include "base/error.h"

namespace bitlens {

ExpertsBlock biased_experts(LayerParts parts, std::string_view module) {
  const Config config = parts.config;
  require_sigmoid_gating(config);
  if (config.has("n_routed_experts"))
    parts.config = config.with("num_experts", static_cast<double>(config.size("n_routed_experts")));
  ExpertsBlock mixture =
      parts.experts(fmt::format("{}.gate", module), fmt::format("{}.experts", module),
                    config.size("moe_intermediate_size"));
  RoutingSpec& routing = mixture.routing;
  routing.gating = Gating::sigmoid;
  routing.selection_bias = ArraySpec{
      parts.name(fmt::format("{}.gate.e_score_correction_bias", module), "exp_probs_b.bias"),
      mixture.router.rows};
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
  return mixture;
}

Block biased_feed_forward(const LayerParts& parts, int64_t dense_layers) {
  const Config& config = parts.config;
  if (!parts.is_sparse(parts.index >= config.integer("first_k_dense_replace", dense_layers)))
    return parts.gated_mlp("mlp", "", config.size("intermediate_size"));
  ExpertsBlock mixture = biased_experts(parts, "mlp");
  if (config.integer("n_shared_experts", 1) != 0) {
    mixture.shared =
        parts.gated_mlp("mlp.shared_experts", "_shexp",
                        config.size("moe_intermediate_size") * config.size("n_shared_experts", 1));
  }
  return mixture;
}

std::vector<GgufKey> with_biased_routing_keys(std::vector<GgufKey> keys) {
  keys.insert(keys.end(), {{"expert_gating_func", "/gguf_gating"},
                           {"expert_group_count", "/n_group"},
                           {"expert_group_used_count", "/topk_group"},
                           {"expert_shared_count", "/n_shared_experts"},
                           {"expert_weights_scale", "/routed_scaling_factor"},
                           {"nextn_predict_layers", "/gguf_prediction_layers"}});
  return keys;
}

}  // namespace bitlens
