// GLM-4.5 to 4.7: RoPE on half of each head, a few dense layers, and then experts that are ranked
// by biased sigmoids, beside a shared MLP.

#include <nlohmann/json.hpp>

#include "families/biased_routing.h"
#include "families/family.h"

namespace bitlens {
namespace {

LayerSpec glm4_moe_layer(const LayerParts& parts) {
  const Config& config = parts.config;
  LayerSpec layer = parts.llama_layer({.qkv_bias = config.flag("attention_bias", false),
                                       .head_norms = config.flag("use_qk_norm", false)});
  Branch& second = layer.branch<MlpBlock>();
  second.norm = parts.norm("post_attention_layernorm", "post_attention_norm");
  second.block = biased_feed_forward(parts, 1);
  return layer;
}

ModelSpec describe_glm4_moe(const Config& given) {
  const Config config = without_prediction_layers(given).with_defaults(R"({
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "partial_rotary_factor": 0.5})");
  ModelSpec spec = stack_layers(config, rms_norm(config), glm4_moe_layer);
  skip_prediction_layers(config, spec);
  return spec;
}

void complete_glm4_moe_config(Json& config, const StoredTensors& tensors) {
  config["attention_bias"] = tensors.contains("blk.0.attn_q.bias");
  config["use_qk_norm"] = tensors.contains("blk.0.attn_q_norm.weight");
}

}  // namespace

Family glm4_moe_family() {
  Family family{"glm4_moe", describe_glm4_moe, false};
  family.gguf.architecture = "glm4moe";
  family.gguf.defaults = R"({"norm_topk_prob": false})";
  family.gguf.complete_config = complete_glm4_moe_config;
  family.gguf.keys = with_biased_routing_keys({});
  return family;
}

}  // namespace bitlens
