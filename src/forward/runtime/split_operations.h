#pragma once

// Operations that are fused as a rule, run in parts so that hooks can reach inside. On the CPU they
// give the bits of the fused forms.

#include "forward/runtime/step_context.h"

namespace bitlens {

/// Ops::normalize(), with a result of type `dtype`.
Value normalize_in_parts(StepContext& step, const Value& x, const NormSpec& spec,
                         const NormPoints& points, DType dtype);

/// Offers what each head of `x` adds to `merged`, its projection by `linear`. A token whose shares
/// are edited gets their sum.
void offer_head_shares(StepContext& step, const Value& x, const LinearSpec& linear,
                       const HookPoint& point, Value& merged);

/// Backend::project_experts_up(). Each expert's hooks see the rows of its own tokens, if any.
void project_experts_up_in_parts(StepContext& step, const Mixture& mixture,
                                 const ExpertPoints& points);

/// How many tokens chose each expert. Throws for a choice that is none, which a hook may write.
std::vector<int64_t> count_choices(Backend& backend, const Mixture& mixture);

}  // namespace bitlens
