// Gemma 3: Gemma 2 with norms on q and k in place of caps, and a RoPE of their own for the five
// layers in six that slide.

#include <cmath>

#include "families/family.h"
#include "families/gemma.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_gemma3(const Config& given) {
  // The multimodal models' configs leave out whatever equals these.
  const Config config = given.with_defaults(R"({
    "vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4,
    "max_position_embeddings": 131072, "rope_theta": 1e6, "query_pre_attn_scalar": 256,
    "sliding_window": 4096, "sliding_window_pattern": 6})");
  const bool has_bias = config.flag("attention_bias", false);
  return stack_gemma_layers(config, gemma_norm(config), [&](const LayerParts& parts) {
    const bool slides =
        parts.slides((parts.index + 1) % config.size("sliding_window_pattern") != 0);
    LayerSpec layer = gemma_sandwich_layer(parts, {.qkv_bias = has_bias,
                                                   .output_bias = has_bias,
                                                   .head_norms = true,
                                                   .slides = slides,
                                                   .has_local_rope = slides});
    layer.get<AttentionBlock>().scale =
        static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar")));
    return layer;
  });
}

}  // namespace

Family gemma3_family() {
  Family family{"gemma3", describe_gemma3};
  family.gguf.defaults = R"({"sliding_window": null})";
  family.gguf.complete_config = [](Json& config, const StoredTensors& /*tensors*/) {
    constexpr int64_t kLayersOf27B = 62;
    infer_gemma_attention_scale(config, kLayersOf27B);
  };
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      {.name = "attention.sliding_window_pattern", .value = sliding_period},
      {"rope.freq_base_swa", "/rope_local_base_freq",
       [](const ModelOutline& model) -> GgufValue { return model.sliding->rope->base; }},
  };
  return family;
}

}  // namespace bitlens
