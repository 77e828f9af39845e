// InternLM3: Llama with its own names for the bias settings, and as a rule dynamic NTK scaling.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_internlm3(const Config& given) {
  const Config config = given.with_defaults(R"({"max_position_embeddings": 32768})");
  const bool attention_bias = config.flag("qkv_bias", false);
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    return parts.llama_layer({.qkv_bias = attention_bias,
                              .output_bias = attention_bias,
                              .mlp_bias = config.flag("bias", false)});
  });
}

}  // namespace

Family internlm3_family() {
  Family family{"internlm3", describe_internlm3};
  family.gguf.written_as = "llama";
  return family;
}

}  // namespace bitlens
