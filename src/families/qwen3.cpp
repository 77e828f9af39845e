// Qwen3, and the text decoder of Qwen3-VL: Llama with an RMSNorm on each head of q and k.

#include "families/qwen.h"
#include "families/registry.h"

namespace bitlens {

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
  return describe_qwen3(config.with_defaults(R"({"rope_theta": 500000})"));
}

}  // namespace bitlens
