// OLMo 3: norms after each branch and none before it, one norm over all the heads of q and of k,
// and a window with unscaled RoPE on three layers in four.

#include <nlohmann/json.hpp>

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

LayerSpec olmo3_layer(const LayerParts& parts) {
  const bool has_bias = parts.config.flag("attention_bias", false);
  const bool slides = parts.slides((parts.index + 1) % 4 != 0);
  AttentionBlock attention = parts.attention({.qkv_bias = has_bias,
                                              .output_bias = has_bias,
                                              .head_norms = true,
                                              .slides = slides,
                                              .has_local_rope = slides});
  attention.q_norm->width = attention.q.rows;
  attention.k_norm->width = attention.k->rows;

  LayerSpec layer;
  layer.add({}, attention).post_norm =
      parts.norm("post_attention_layernorm", "post_attention_norm");
  layer.add({}, parts.gated_mlp("mlp", "", parts.config.size("intermediate_size"))).post_norm =
      parts.norm("post_feedforward_layernorm", "post_ffw_norm");
  return layer;
}

ModelSpec describe_olmo3(const Config& given) {
  const Config config = given.with_defaults(R"({
    "rms_norm_eps": 1e-5, "sliding_window": 4096, "rope_theta": 5e5, "rope_local_base_freq": 5e5})");
  return stack_layers(config, rms_norm(config), olmo3_layer);
}

/// Sliding layers have the full layers' base, unless the file gives them their own.
void complete_olmo3_config(Json& config, const StoredTensors& /*tensors*/) {
  config.emplace("rope_local_base_freq", config["rope_parameters"].value("rope_theta", Json()));
}

}  // namespace

Family olmo3_family() {
  Family family{"olmo3", describe_olmo3, false};
  family.gguf.architecture = "olmo2";
  family.gguf.other_architectures = {"olmo3"};
  family.gguf.defaults = R"({"sliding_window": null})";
  family.gguf.complete_config = complete_olmo3_config;
  family.gguf.keys = {{"rope.freq_base_swa", "/rope_local_base_freq"}};
  return family;
}

}  // namespace bitlens
