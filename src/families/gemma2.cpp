// Gemma 2: norms around both branches, capped scores and logits, and a window on every other layer.

#include <cmath>

#include "families/gemma.h"
#include "families/parts.h"
#include "families/registry.h"

namespace bitlens {

ModelSpec describe_gemma2(const Config& given) {
  const Config config = given.with_defaults(R"({
    "sliding_window": 4096, "query_pre_attn_scalar": 256,
    "attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  const bool has_bias = config.flag("attention_bias", false);
  return stack_gemma_layers(config, gemma_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer = gemma_sandwich_layer(parts, {.qkv_bias = has_bias,
                                                   .output_bias = has_bias,
                                                   .slides = parts.slides(parts.index % 2 == 0)});
    layer.attention->scale =
        static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar")));
    layer.attention->cap = static_cast<float>(config.number("attn_logit_softcapping", 0));
    return layer;
  });
}

}  // namespace bitlens
