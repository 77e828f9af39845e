// Qwen3: Llama with an RMSNorm on each head of q and k.

#include "families/parts.h"
#include "families/registry.h"

namespace bitlens {

ModelSpec describe_qwen3(const Config& config) {
  const bool attention_bias = config.flag("attention_bias", false);
  return llama_like(config, {.qkv_bias = attention_bias,
                             .output_bias = attention_bias,
                             .head_norms = true,
                             .default_head_width = 128,
                             .default_context = 32768});
}

}  // namespace bitlens
