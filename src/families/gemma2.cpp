// Gemma 2: norms around both branches, capped scores and logits, and a window on every other layer.

#include <cmath>

#include "families/family.h"
#include "families/gemma.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_gemma2(const Config& given) {
  const Config config = given.with_defaults(R"({
    "sliding_window": 4096, "query_pre_attn_scalar": 256,
    "attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  const bool has_bias = config.flag("attention_bias", false);
  return stack_gemma_layers(config, gemma_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer = gemma_sandwich_layer(parts, {.qkv_bias = has_bias,
                                                   .output_bias = has_bias,
                                                   .slides = parts.slides(parts.index % 2 == 0)});
    layer.get<AttentionBlock>().scale =
        static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar")));
    layer.get<AttentionBlock>().cap =
        static_cast<float>(config.number("attn_logit_softcapping", 0));
    return layer;
  });
}

}  // namespace

Family gemma2_family() {
  Family family{"gemma2", describe_gemma2};
  family.gguf.complete_config = [](Json& config, const StoredTensors& /*tensors*/) {
    constexpr int64_t kLayersOf27B = 46;
    infer_gemma_attention_scale(config, kLayersOf27B);
  };
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      {"attn_logit_softcapping", "/attn_logit_softcapping",
       [](const ModelOutline& model) -> GgufValue { return model.full->cap; }},
      // An absent cap would be read as 30, so a cap of 0 is written too.
      {.name = "final_logit_softcapping",
       .value = [](const ModelOutline& model) -> GgufValue { return model.spec.logit_cap; }},
  };
  return family;
}

}  // namespace bitlens
