#include <cmath>

#include "base/error.h"
#include "model/blocks.h"

namespace bitlens {
namespace {

/// How many tokens chose each expert. Throws for a choice that is none, which a hook may write.
std::vector<int64_t> count_choices(Pass& pass, const Tensor& chosen, size_t experts) {
  std::vector<int64_t> counts(experts);
  const Array choices = pass.fetch(chosen);
  for (const float expert : choices.values) {
    if (!(expert >= 0 && expert < static_cast<float>(experts)) || expert != std::floor(expert))
      fail("expected the number of one of {} experts, found {}", experts, expert);
    ++counts[static_cast<size_t>(expert)];
  }
  return counts;
}

Routing choose_experts(Pass& pass, const ExpertsSpec& spec, const Input& input) {
  const Routing routing{
      .logits = pass.floats(Workspace::selection, spec.router.rows),
      .scores = pass.floats(Workspace::selection, spec.router.rows, 3),
      .gating = spec.gating,
      .renormalizes = spec.renormalizes,
      .expert_scales = spec.scales ? pass.weights.array(*spec.scales).values : nullptr,
      .chosen = pass.floats(Workspace::selection, spec.active, 1),
      .weights = pass.floats(Workspace::selection, spec.active, 2)};
  pass.project_finely(input, spec.router, routing.logits);
  pass.offer(Point::router_logits, routing.logits);
  pass.backend.score_experts(routing);
  pass.offer(Point::expert_weights, routing.scores);
  pass.backend.choose_experts(routing);
  pass.offer(Point::expert_indices, routing.chosen);
  if (pass.hooked(Point::expert_indices)) count_choices(pass, routing.chosen, spec.experts.size());
  pass.lap("routing");
  return routing;
}

/// Each expert's hooks see the rows of its own tokens, which may be none.
void enter_with_hooks(Pass& pass, const Mixture& mixture) {
  const std::vector<int64_t> counts = count_choices(pass, mixture.chosen, mixture.experts.size());
  const auto offer_each = [&](Point point, const Tensor& tensor) {
    int64_t first = 0;
    for (int64_t expert = 0; expert < std::ssize(counts); first += counts[expert++]) {
      pass.offer_as({pass.layer, point, expert}, tensor.slice(first, counts[expert]),
                    {counts[expert], tensor.columns});
    }
  };
  const Tensor& hidden = mixture.hidden;
  const Tensor up = pass.workspace.take(Workspace::up, hidden.dtype, hidden.rows, hidden.columns);
  pass.backend.project_experts_up(mixture, &up);
  offer_each(Point::expert_gate, hidden);
  offer_each(Point::expert_pre, up);
  pass.backend.activate(mixture.nonlinearity, hidden, &up);
  offer_each(Point::expert_post, hidden);
}

}  // namespace

Tensor run_experts(Pass& pass, const ExpertsSpec& spec, const Input& input,
                   const Tensor& unnormalized) {
  const auto input_under = [&](const std::optional<NormSpec>& own_norm) {
    return own_norm ? Input{unnormalized, &pass.weights.norm(*own_norm)} : input;
  };
  const Routing routing = choose_experts(pass, spec, input_under(spec.router_norm));
  const Input read = input_under(spec.input_norm);
  const MlpSpec& first = spec.experts[0];
  const Mixture mixture{.input = read.tensor,
                        .norm = read.norm,
                        .experts = pass.weights.experts(spec),
                        .chosen = routing.chosen,
                        .weights = routing.weights,
                        .dtype = pass.dtype,
                        .nonlinearity = first.nonlinearity,
                        .output = pass.like_residual(Workspace::branch),
                        .hidden = pass.activations(Workspace::hidden, spec.active * first.up.rows)
                                      .with_columns(first.up.rows)};
  if (pass.hooks.any_between({pass.layer, Point::expert_gate},
                             {pass.layer, Point::expert_post, std::ssize(spec.experts)})) {
    enter_with_hooks(pass, mixture);
  } else {
    pass.backend.project_experts_up(mixture, nullptr);
  }
  pass.backend.project_experts_down(mixture);
  pass.normalize_in_place(mixture.output, pointer_to(spec.output_norm));
  pass.lap("experts");
  return mixture.output;
}

}  // namespace bitlens
