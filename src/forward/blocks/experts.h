#pragma once

#include "forward/blocks/mlp.h"

namespace bitlens {

/// A mixture of experts: MLPs of one size, of which a router picks a few for each token.
/// With a shared MLP, the result is sum_factor · (experts + shared_norm(shared)), where the
/// shared MLP may have a gate of its own.
struct ExpertsBlock {
  static constexpr const BranchNames& kBranch = kFeedForwardBranch;
  static constexpr HookPoint kLogits{"mlp.hook_router_logits", true};
  static constexpr HookPoint kScores{"mlp.hook_expert_weights", true};
  static constexpr HookPoint kIndices{"mlp.hook_expert_indices", true};
  static constexpr HookPoint kSharedGate{"mlp.hook_shared_gate"};
  static constexpr ExpertPoints kWithin{{"mlp.experts.{}.hook_gate", true},
                                        {"mlp.experts.{}.hook_pre", true},
                                        {"mlp.experts.{}.hook_post", true}};

  LinearSpec router;
  RoutingSpec routing;
  Nonlinearity nonlinearity = Nonlinearity::silu;
  std::vector<ExpertSpec> experts;
  std::optional<NormSpec> router_norm;  ///< For the router, in place of the branch's norm.
  std::optional<NormSpec> input_norm;   ///< For the experts, in place of the branch's norm.
  std::optional<NormSpec> output_norm;
  std::optional<LinearSpec> latent_down;  ///< With `latent_up`: the experts work at its width.
  std::optional<LinearSpec> latent_up;

  std::optional<MlpBlock> shared;         ///< Every token goes through it.
  std::optional<LinearSpec> shared_gate;  ///< One row, whose sigmoid multiplies the shared output.
  std::optional<NormSpec> shared_norm;
  float sum_factor = 1;

  Value run(Ops& ops, const BlockInput& input) const {
    const auto input_under = [&](const std::optional<NormSpec>& norm) {
      return norm ? ops.normalize(input.residual, *norm) : input.normalized;
    };
    const auto output_under = [&](const std::optional<NormSpec>& norm, Value output) {
      return norm ? ops.normalize(std::move(output), *norm, {}, Precision::residual) : output;
    };
    Value logits = ops.project(input_under(router_norm), router, Precision::fine);
    ops.hook(kLogits, logits);
    Value scores = ops.score_experts(logits, routing.gating);
    ops.hook(kScores, scores);
    Choice choice = ops.choose_experts(logits, scores, routing);
    ops.hook(kIndices, choice.experts);

    Value x = input_under(input_norm);
    if (latent_down) x = ops.project(x, *latent_down);
    Value sum = ops.mix_experts(x, experts, nonlinearity, choice, kWithin);
    if (latent_up) sum = ops.project(sum, *latent_up, Precision::residual);
    sum = output_under(output_norm, std::move(sum));
    if (!shared) return sum;
    Value common = shared->run(ops, input);
    if (shared_gate) {
      Value logit = ops.project(input.normalized, *shared_gate, Precision::fine);
      ops.hook(kSharedGate, logit);
      common = ops.scale_tokens(std::move(common),
                                ops.activate(Nonlinearity::sigmoid, std::move(logit), {}));
    }
    sum = ops.add(std::move(sum), output_under(shared_norm, std::move(common)));
    return sum_factor != 1 ? ops.scale(std::move(sum), sum_factor) : sum;
  }

  void walk(Walk& walk) const {
    walk.nonlinearity(nonlinearity);
    walk.stage("routing");
    walk.norm("mlp.router_norm", router_norm);
    walk.norm("mlp.input_norm", input_norm);
    walk.experts("mlp", router, experts, routing.active);
    if (routing.scales) walk.array(*routing.scales);
    if (routing.selection_bias) walk.array(*routing.selection_bias);
    walk.points({kLogits, kScores, kIndices});
    walk.points({experts.front().gate ? kWithin.gate : HookPoint{}, kWithin.up, kWithin.hidden},
                std::ssize(experts));
    walk.projection({{"mlp.latent_down", "latent_down", pointer_to(latent_down)}});
    walk.projection({{"mlp.latent_up", "latent_up", pointer_to(latent_up)}});
    walk.norm("mlp.output_norm", output_norm);
    if (shared) shared->walk_parts(walk);
    walk.projection({{"mlp.shared_gate", "shared_gate", pointer_to(shared_gate)}});
    if (shared_gate) walk.points({kSharedGate});
    walk.norm("mlp.shared_norm", shared_norm);
    walk.projection_output("mlp.experts", kBranch.output);

    walk.setting({"the experts' gating",
                  routing.gating == Gating::softmax ? std::string_view("softmax") : "sigmoid"});
    walk.setting({"renormalizing the experts' weights", routing.renormalizes});
    walk.setting({"the factor on the experts' sum", sum_factor});
  }
};

}  // namespace bitlens
