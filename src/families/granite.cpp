// Granite: Llama with factors on the embedding, the scores, each branch and the logits.

#include "families/granite.h"

#include "families/mamba2_parts.h"

namespace bitlens {
namespace {

ModelSpec describe_granite(const Config& config) {
  const bool has_bias = config.flag("attention_bias", false);
  return stack_granite_layers(config, [&](const LayerParts& parts) {
    return parts.llama_layer({.qkv_bias = has_bias,
                              .output_bias = has_bias,
                              .mlp_bias = config.flag("mlp_bias", false),
                              .has_rope = config.flag("gguf_has_rope", true)});
  });
}

}  // namespace

ModelSpec stack_granite_layers(const Config& config,
                               const std::function<LayerSpec(LayerParts)>& describe_layer) {
  const auto factor = [&](std::string_view key) {
    return static_cast<float>(config.positive(key, 1));
  };
  const float attention_scale = factor("attention_multiplier");
  ModelSpec spec = stack_layers(config, rms_norm(config), describe_layer);
  for (LayerSpec& layer : spec.stack.layers) {
    for (Branch& branch : layer.branches) {
      branch.factor = factor("residual_multiplier");
      if (auto* attention = branch.block.as<AttentionBlock>()) attention->scale = attention_scale;
    }
  }
  spec.embedding_scale = factor("embedding_multiplier");
  spec.logit_scale = 1 / factor("logits_scaling");
  return spec;
}

Family granite_family() {
  Family family{"granite", describe_granite, false};
  family.gguf.permutes_qk = true;
  family.gguf.keys = {
      {"attention.scale", "/attention_multiplier"}, {"embedding_scale", "/embedding_multiplier"},
      {"residual_scale", "/residual_multiplier"},   {"logit_scale", "/logits_scaling"},
      {"rope.scaling.finetuned", "/gguf_has_rope"},
  };
  // Granite 4.0's files have these even where every layer is of attention.
  family.gguf.keys = with_mamba2_keys(std::move(family.gguf.keys));
  return family;
}

}  // namespace bitlens
