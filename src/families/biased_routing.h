#pragma once

// Experts that are ranked by biased sigmoids, as DeepSeek, GLM and Nemotron have them.

#include "families/gguf/traits.h"
#include "families/parts.h"

namespace bitlens {

/// `n_routed_experts` gated MLPs in `module`, with no shared one.
ExpertsBlock biased_experts(LayerParts parts, std::string_view module);

/// DeepSeek's and GLM's second block: an MLP in the first layers, and then experts beside a shared
/// MLP.
Block biased_feed_forward(const LayerParts& parts, int64_t dense_layers);

/// `keys`, and those of this routing.
std::vector<GgufKey> with_biased_routing_keys(std::vector<GgufKey> keys);

}  // namespace bitlens
