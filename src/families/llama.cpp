// Llama 1 to 3, and the many models that share their architecture.

#include "base/error.h"
#include "families/parts.h"
#include "families/registry.h"

namespace bitlens {

ModelSpec describe_llama(const Config& config) {
  if (config.flag("rope_traditional", false)) fail("rope_traditional is not supported");
  const bool attention_bias = config.flag("attention_bias", false);
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    return parts.llama_layer({.qkv_bias = attention_bias,
                              .output_bias = attention_bias,
                              .mlp_bias = config.flag("mlp_bias", false),
                              .slides = parts.slides(false)});
  });
}

}  // namespace bitlens
