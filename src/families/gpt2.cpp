// GPT-2: learned positions, LayerNorm, biases everywhere, fused q, k and v, and an ungated MLP.

#include "base/error.h"
#include "families/family.h"
#include "families/parts.h"
#include "families/settings.h"

namespace bitlens {
namespace {

/// GPT-2's config has names of its own, which the common ones may stand for.
Config with_common_names(Config config) {
  for (const auto& [own, common] :
       {std::pair("n_embd", "hidden_size"), std::pair("n_head", "num_attention_heads"),
        std::pair("n_layer", "num_hidden_layers"),
        std::pair("n_positions", "max_position_embeddings")}) {
    if (!config.has(common)) config = config.with(common, static_cast<double>(config.size(own)));
  }
  if (config.has("intermediate_size")) return config;
  return config.with("intermediate_size",
                     config.positive("n_inner", 4 * config.positive("hidden_size")));
}

LayerSpec gpt2_layer(LayerParts parts) {
  const Config& config = parts.config;
  parts.list = "h";
  AttentionBlock attention = parts.attention({.output_bias = true, .has_rope = false});
  if (attention.q.rows != parts.width())
    fail("a width of {} does not divide into {} heads", parts.width(), attention.heads);
  if (!config.flag("scale_attn_weights", true)) attention.scale = 1;
  if (config.flag("scale_attn_by_inverse_layer_idx", false))
    attention.scale /= static_cast<float>(parts.index + 1);
  split_fused({.name = parts.name("attn.c_attn", "attn_qkv"),
               .columns = parts.width(),
               .has_bias = true,
               .is_conv1d = true},
              {&attention.q, &*attention.k, &*attention.v});
  attention.o.name = parts.name("attn.c_proj", "attn_output");

  MlpBlock mlp = parts.ungated_mlp("mlp.c_fc", "mlp.c_proj");
  mlp.nonlinearity = parts.nonlinearity("activation_function");
  attention.o.is_conv1d = mlp.up.is_conv1d = mlp.down.is_conv1d = true;
  LayerSpec layer;
  layer.add(parts.norm("ln_1", "attn_norm"), attention);
  layer.add(parts.norm("ln_2", "ffn_norm"), mlp);
  return layer;
}

ModelSpec describe_gpt2(const Config& given) {
  const Config config = with_common_names(given.with_defaults(
      R"({"n_positions": 1024, "activation_function": "gelu_new", "tie_word_embeddings": true})"));
  require_settings(config, R"({"position_embedding_type": ["absolute", "learned_absolute"]})");
  ModelSpec spec = stack_layers(config, layer_norm(config, "layer_norm_epsilon", true), gpt2_layer);
  spec.embedding.name.transformers = "wte";
  spec.positions = {{"wpe", "position_embd"}, spec.trained_context, spec.width()};
  spec.final_norm.name.transformers = "ln_f";
  spec.ignored_tensors = {".attn.bias", ".attn.masked_bias"};  // Stored causal masks.
  return spec;
}

/// mlx-lm transposes Conv1D matrices, quantized or not, and renames "transformer" to "model".
void detect_conv1d_order(Checkpoint& checkpoint) {
  const auto embedding = checkpoint.tensors.find("wte.weight");
  checkpoint.has_conv1d_order =
      embedding == checkpoint.tensors.end() || embedding->second.name != "model.wte.weight";
}

}  // namespace

Family gpt2_family() {
  Family family{"gpt2", describe_gpt2};
  family.safetensors = {.embedding = "wte.weight", .after_reading = detect_conv1d_order};
  family.gguf.has_fused_qkv = true;
  family.gguf.lends_keys = true;
  family.gguf.keys = {{"attention.layer_norm_epsilon", "/layer_norm_epsilon"}};
  return family;
}

}  // namespace bitlens
