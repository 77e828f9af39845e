// Phi-3 and Phi-4: Llama with fused projections, and by choice LongRoPE and a window.

#include "families/parts.h"
#include "families/registry.h"

namespace bitlens {

ModelSpec describe_phi3(const Config& given) {
  const Config config = given.with_defaults(R"({
    "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5})");
  return stack_layers(config, rms_norm(config), [](const LayerParts& parts) {
    LayerSpec layer = parts.llama_layer({.slides = parts.slides(true)});
    AttentionSpec& attention = *layer.attention;
    split_fused({.name = parts.name("self_attn.qkv_proj", "attn_qkv"), .columns = parts.width()},
                {&attention.q, &*attention.k, &*attention.v});
    split_fused({.name = parts.name("mlp.gate_up_proj", "ffn_up"), .columns = parts.width()},
                {&*layer.mlp->gate, &layer.mlp->up});
    return layer;
  });
}

}  // namespace bitlens
