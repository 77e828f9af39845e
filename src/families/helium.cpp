// Helium: Llama whose RoPE turns adjacent pairs.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_helium(const Config& given) {
  const Config config = given.with_defaults(
      R"({"head_dim": 128, "max_position_embeddings": 4096, "rms_norm_eps": 1e-8, "rope_theta": 1e5})");
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    return parts.llama_layer({.qkv_bias = config.flag("attention_bias", false),
                              .mlp_bias = config.flag("mlp_bias", false),
                              .pairing = Pairing::adjacent});
  });
}

}  // namespace

Family helium_family() {
  Family family{"helium", describe_helium};
  family.gguf.written_as = "llama";
  return family;
}

}  // namespace bitlens
