#pragma once

// What Qwen3.5, its expert models and Qwen3-Next share: Gated DeltaNet in most layers, and gated
// attention in the rest.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {

/// The model, with `describe_feed_forward` for each layer's second block.
ModelSpec stack_delta_layers(const Config& given,
                             const std::function<Block(const LayerParts&)>& describe_feed_forward);

/// Experts beside a shared MLP that has a gate.
ExpertsBlock qwen_gated_experts(const LayerParts& parts, bool renormalizes);

/// A family with what all three have in common.
Family delta_family(std::string_view name, ModelSpec (*describe)(const Config&),
                    std::string_view architecture);

}  // namespace bitlens
