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
  ModelSpec spec = stack_gemma_layers(config, gemma_norm(config), [&](const LayerParts& parts) {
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
  spec.sees_tiles_both_ways = true;
  return spec;
}

/// Ollama's converter drops the linear scaling of the 4B, 12B and 27B models. Its first version
/// also gave a cap of 30 to models that have none.
void restate_gemma3(GgufContents& file) {
  Json& keys = file.keys;
  const bool is_early = keys.contains("rope.global.freq_base");
  if (!file.is_by_ollama && !is_early && !keys.contains("rope.local.freq_base") &&
      !keys.contains("mm.tokens_per_image") && keys.contains("attention.layer_norm_rms_epsilon"))
    return;
  file.rename_key("rope.global.freq_base", "rope.freq_base");
  file.rename_key("rope.local.freq_base", "rope.freq_base_swa");
  if (is_early && keys.value("final_logit_softcapping", Json()) == 30)
    keys.erase("final_logit_softcapping");
  const Config read(keys);
  const int64_t layers = read.size("block_count");
  const bool is_large =
      layers == 34 || layers == 48 || layers == 62 || read.integer("context_length", 0) >= 131072;
  if (is_large && !read.has("rope.scaling.type")) keys.emplace("rope.scaling.factor", 8);
}

}  // namespace

Family gemma3_family() {
  Family family{"gemma3", describe_gemma3};
  family.wrappers.tying_by_default = {"gemma3"};
  family.gguf.restate = restate_gemma3;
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
