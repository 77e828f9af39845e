#pragma once

// What the generations of Gemma share.

#include "families/parts.h"

namespace bitlens {

/// RMSNorm with a gain of 1 + w, which all but Gemma 4 use.
NormSpec gemma_norm(const Config& config);

/// From Gemma 2 on: a GELU MLP, and norms after both branches as well as before them.
LayerSpec gemma_sandwich_layer(const LayerParts& parts, const LlamaVariant& variant);

/// stack_layers(), with the embedding scaled by √width, tied by default, and any cap on the logits.
ModelSpec stack_gemma_layers(const Config& given, const NormSpec& norm_kind,
                             const std::function<LayerSpec(LayerParts)>& describe_layer);

/// GGUF does not store attention's scale. Only the 27B models, known by their depth, have an
/// unusual one.
void infer_gemma_attention_scale(Json& config, int64_t layers_of_27b);

}  // namespace bitlens
