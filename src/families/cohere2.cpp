// Cohere 2: one LayerNorm feeds attention and the MLP in parallel. Three layers in four slide, and
// only those encode positions.

#include "families/family.h"
#include "families/parts.h"
#include "families/settings.h"

namespace bitlens {
namespace {

ModelSpec describe_cohere2(const Config& given) {
  const Config config = given.with_defaults(R"({
    "max_position_embeddings": 8192, "sliding_window": 4096, "sliding_window_pattern": 4,
    "tie_word_embeddings": true})");
  require_settings(config, R"({
    "position_embedding_type": ["rope_gptj"], "use_parallel_block": [true], "use_qk_norm": [false]})");
  const bool has_bias = config.flag("attention_bias", false);
  ModelSpec spec = stack_layers(
      config, layer_norm(config, "layer_norm_eps", false), [&](const LayerParts& parts) {
        const bool slides =
            parts.slides((parts.index + 1) % config.size("sliding_window_pattern") != 0);
        LayerSpec layer = parts.llama_layer({.qkv_bias = has_bias,
                                             .output_bias = has_bias,
                                             .slides = slides,
                                             .has_rope = slides,
                                             .pairing = Pairing::adjacent});
        layer.branch<MlpBlock>().is_parallel = true;
        layer.branch<MlpBlock>().norm.reset();
        return layer;
      });
  spec.logit_scale = static_cast<float>(config.positive("logit_scale", 0.0625));
  return spec;
}

}  // namespace

Family cohere2_family() {
  Family family{"cohere2", describe_cohere2};
  family.wrappers.tying_by_default = {"aya_vision", "cohere2_vision"};
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      {"logit_scale", "/logit_scale",
       [](const ModelOutline& model) -> GgufValue { return model.spec.logit_scale; }},
      {.name = "attention.sliding_window_pattern", .value = sliding_period},
  };
  return family;
}

}  // namespace bitlens
