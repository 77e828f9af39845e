// Qwen3, and the text decoder of Qwen3-VL: Llama with an RMSNorm on each head of q and k.

#include "families/family.h"
#include "families/qwen.h"
#include "families/rope.h"

namespace bitlens {
namespace {

ModelSpec describe_qwen3(const Config& given) {
  const Config config = given.with_defaults(
      R"({"head_dim": 128, "max_position_embeddings": 32768, "sliding_window": 4096})");
  const bool has_bias = config.flag("attention_bias", false);
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    return parts.llama_layer({.qkv_bias = has_bias,
                              .output_bias = has_bias,
                              .head_norms = true,
                              .slides = qwen_slides(parts)});
  });
}

ModelSpec describe_qwen3_vl(const Config& config) {
  ModelSpec spec = describe_qwen3(
      config.with_defaults(R"({"max_position_embeddings": 128000, "rope_theta": 500000})"));
  interleave_rope_axes(config, {24, 20, 20}, spec);
  return spec;
}

}  // namespace

Family qwen3_family() { return {"qwen3", describe_qwen3}; }

Family qwen3_vl_family() {
  Family family{"qwen3_vl", describe_qwen3_vl};
  family.wrappers.encoders = {"visual"};
  family.gguf.architecture = "qwen3vl";
  family.gguf.lends_keys = true;
  family.gguf.keys = {{"n_deepstack_layers"}};  // The tower has its own count.
  return family;
}

}  // namespace bitlens
