// Phi-3 and Phi-4: Llama with fused projections, and by choice LongRoPE and a window.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_phi3(const Config& given) {
  Config config = given.with_defaults(R"({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5})");
  const Config rope = config.section("rope_scaling").over(config.section("rope_parameters"));
  if (!rope.has("original_max_position_embeddings"))
    config = config.with_defaults(R"({"original_max_position_embeddings": 4096})");
  return stack_layers(config, rms_norm(config), [](const LayerParts& parts) {
    LayerSpec layer = parts.llama_layer({.slides = parts.slides(true)});
    AttentionBlock& attention = layer.get<AttentionBlock>();
    split_fused({.name = parts.name("self_attn.qkv_proj", "attn_qkv"), .columns = parts.width()},
                {&attention.q, &*attention.k, &*attention.v});
    auto& mlp = layer.get<MlpBlock>();
    split_fused({.name = parts.name("mlp.gate_up_proj", "ffn_up"), .columns = parts.width()},
                {&*mlp.gate, &mlp.up});
    return layer;
  });
}

std::vector<RopeDivisors> longrope_divisors(const ModelOutline& model) {
  if (model.rope.scaling != "longrope") return {};
  return {{"rope_factors_short.weight", model.rope.frequencies},
          {"rope_factors_long.weight", model.rope.long_frequencies}};
}

}  // namespace

Family phi3_family() {
  Family family{"phi3", describe_phi3};
  family.gguf.has_fused_qkv = true;
  family.gguf.rope_divisors = longrope_divisors;
  family.gguf.window_is_ignored = true;
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      // Written even without a window, as 0.
      {.name = "attention.sliding_window",
       .value = [](const ModelOutline& model) -> GgufValue { return model.sliding->window; }},
      {.name = "rope.scaling.attn_factor",
       .value = [](const ModelOutline& model) -> GgufValue {
         return written_if(model.rope.scaling == "longrope", model.rope.magnitude);
       }},
  };
  return family;
}

}  // namespace bitlens
