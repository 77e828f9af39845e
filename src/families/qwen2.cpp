// Qwen2 and Qwen2.5: Llama with a bias on q, k and v, which no setting announces.

#include "families/parts.h"
#include "families/registry.h"

namespace bitlens {

ModelSpec describe_qwen2(const Config& config) {
  return llama_like(config, {.qkv_bias = true, .default_context = 32768});
}

}  // namespace bitlens
