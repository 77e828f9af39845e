#include "model/blocks.h"

namespace bitlens {
namespace {

/// The input of an MLP's `down`.
Tensor mlp_hidden(Pass& pass, const MlpSpec& spec, const Input& input) {
  const Weights& weights = pass.weights;
  const Tensor hidden = pass.activations(Workspace::hidden, spec.up.rows);
  const bool is_split = pass.hooked(Point::mlp_pre) || pass.hooked(Point::mlp_pre_linear);
  const Finish finish = is_split ? Finish::store : Finish::activate;
  Tensor up;
  if (spec.gate) {
    if (is_split) up = pass.activations(Workspace::up, spec.up.rows);
    pass.project(input, {weights.plane(*spec.gate, hidden), weights.plane(spec.up, up)}, finish,
                 spec.nonlinearity);
  } else {
    pass.project(input, {weights.plane(spec.up, hidden)}, finish, spec.nonlinearity);
  }
  if (is_split) {
    pass.offer(Point::mlp_pre, hidden);
    pass.offer(Point::mlp_pre_linear, up);
    pass.backend.activate(spec.nonlinearity, hidden, spec.gate ? &up : nullptr);
  }
  pass.lap("gate and up");
  pass.offer(Point::mlp_post, hidden);
  return hidden;
}

Routing choose_experts(Pass& pass, const ExpertsSpec& spec, const Input& input) {
  const Routing routing{
      .logits = pass.floats(Workspace::selection, spec.router.rows),
      .gating = spec.gating,
      .renormalizes = spec.renormalizes,
      .expert_scales = spec.scales ? pass.weights.array(*spec.scales).values : nullptr,
      .chosen = pass.floats(Workspace::selection, spec.active, 1),
      .weights = pass.floats(Workspace::selection, spec.active, 2)};
  pass.project_finely(input, spec.router, routing.logits);
  pass.offer(Point::router_logits, routing.logits);
  pass.backend.route(routing);
  pass.offer(Point::expert_indices, routing.chosen);
  pass.lap("routing");
  return routing;
}

Tensor run_experts(Pass& pass, const ExpertsSpec& spec, const Input& input,
                   const Tensor& unnormalized) {
  const auto input_under = [&](const std::optional<NormSpec>& own_norm) {
    return own_norm ? Input{unnormalized, &pass.weights.norm(*own_norm)} : input;
  };
  const Routing routing = choose_experts(pass, spec, input_under(spec.router_norm));
  const Input read = input_under(spec.input_norm);
  const Tensor output = pass.like_residual(Workspace::branch);
  pass.backend.mix_experts({.input = read.tensor,
                            .norm = read.norm,
                            .experts = pass.weights.experts(spec),
                            .chosen = routing.chosen,
                            .weights = routing.weights,
                            .dtype = pass.dtype,
                            .nonlinearity = spec.experts[0].nonlinearity,
                            .output = output});
  pass.normalize_in_place(output, spec.output_norm);
  pass.lap("experts");
  return output;
}

}  // namespace

void run_feed_forward(Pass& pass, const LayerSpec& layer, const Input& input,
                      const Tensor& unnormalized) {
  const NormSpec* post_norm = pointer_to(layer.mlp_post_norm);
  if (!layer.experts) {
    pass.add_projection(mlp_hidden(pass, *layer.mlp, input), layer.mlp->down, post_norm,
                        Point::mlp_out);
    pass.lap("down");
    return;
  }
  const Tensor sum = run_experts(pass, *layer.experts, input, unnormalized);
  if (layer.mlp) {
    const Tensor dense = pass.like_residual(Workspace::branch, 1);
    pass.project({mlp_hidden(pass, *layer.mlp, input)},
                 {pass.weights.plane(layer.mlp->down, dense)});
    pass.normalize_in_place(dense, layer.experts->dense_norm);
    pass.backend.add(dense, sum);
    if (layer.experts->sum_factor != 1) pass.backend.scale(sum, layer.experts->sum_factor, 0);
    pass.lap("down");
  }
  pass.add_branch(sum, post_norm, Point::mlp_out);
}

}  // namespace bitlens
