// GPT-NeoX and Pythia: LayerNorm, biases, parallel branches, and RoPE on a part of each head.

#include "base/error.h"
#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_gpt_neox(const Config& given) {
  Config config = given.with_defaults(R"({"hidden_act": "gelu", "partial_rotary_factor": 0.25})");
  for (const auto& [own, common] : {std::pair("rotary_emb_base", "rope_theta"),
                                    std::pair("rotary_pct", "partial_rotary_factor")}) {
    if (config.has(own)) config = config.with(common, config.positive(own));
  }
  const bool has_bias = config.flag("attention_bias", true);
  ModelSpec spec = stack_layers(
      config, layer_norm(config, "layer_norm_eps", true), [&](const LayerParts& parts) {
        LayerSpec layer = parts.llama_layer({.output_bias = has_bias});
        AttentionBlock& attention = layer.get<AttentionBlock>();
        if (attention.kv_heads != attention.heads)
          fail("grouped queries are not part of this family");
        split_fused({.name = parts.name("attention.query_key_value", "attn_qkv"),
                     .columns = parts.width(),
                     .has_bias = has_bias,
                     .fused_heads = attention.heads},
                    {&attention.q, &*attention.k, &*attention.v});
        attention.o.name = parts.name("attention.dense", "attn_output");
        Branch& mlp = layer.branch<MlpBlock>();
        mlp.is_parallel = config.flag("use_parallel_residual", true);
        mlp.block = parts.ungated_mlp("mlp.dense_h_to_4h", "mlp.dense_4h_to_h");
        return layer;
      });
  spec.embedding.name.transformers = "embed_in";
  spec.final_norm.name.transformers = "final_layer_norm";
  spec.synonyms = {{"h", "layers"}, {"embed_out", "lm_head"}};
  spec.ignored_tensors.insert(
      spec.ignored_tensors.end(),
      {".attention.bias", ".attention.masked_bias"});  // Stored causal masks.
  return spec;
}

}  // namespace

Family gpt_neox_family() {
  Family family{"gpt_neox", describe_gpt_neox};
  family.wrappers.prefixes = {"gpt_neox."};
  family.mlx.renamings = {{"model.layers.", "model.h."}, {"lm_head", "model.embed_out"}};
  family.mlx.rope_theta_key = "rotary_emb_base";
  family.mlx.rotary_factor_key = "rotary_pct";
  family.gguf.architecture = "gptneox";
  family.gguf.has_fused_qkv = true;
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      {"use_parallel_residual", "/use_parallel_residual",
       [](const ModelOutline& model) -> GgufValue {
         return model.spec.stack.layers[0].branches.back().is_parallel;
       }},
  };
  return family;
}

}  // namespace bitlens
