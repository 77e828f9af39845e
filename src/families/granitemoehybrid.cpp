// Granite's hybrid: Mamba-2 in most layers, and an MLP that may have experts beside it.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/granite.h"
#include "families/mamba2_parts.h"
#include "families/settings.h"

namespace bitlens {
namespace {

Block granite_mixer(const LayerParts& parts) {
  const Config& config = parts.config;
  const std::string kind =
      config.has("layer_types") ? config.text_of_layer("layer_types", parts.index) : "mamba";
  if (kind == "mamba" || kind == "linear_attention") {
    if (parts.nonlinearity() != Nonlinearity::silu)
      fail("Mamba layers take no activation but silu");
    return mamba2_block(parts, "mamba");
  }
  if (kind != "attention" && kind != "full_attention")
    fail("layer {} is of the unknown kind \"{}\"", parts.index, kind);
  const bool has_bias = config.flag("attention_bias", false);
  const bool has_rope = config.text("position_embedding_type", "nope") == "rope";
  return parts.attention({.qkv_bias = has_bias,
                          .output_bias = has_bias,
                          .has_rope = config.flag("gguf_has_rope", has_rope)});
}

Block granite_feed_forward(const LayerParts& parts) {
  const Config& config = parts.config;
  const bool has_experts = parts.is_sparse(config.integer("num_local_experts", 8) > 0);
  MlpBlock mlp = parts.gated_mlp("mlp", has_experts ? "_shexp" : "",
                                 config.size("shared_intermediate_size", 1024));
  if (!config.flag("splits_shared_mlp", false)) {
    split_fused({parts.name("shared_mlp.input_linear", ""), 0, parts.width()},
                {&*mlp.gate, &mlp.up});
    mlp.down.name = parts.name("shared_mlp.output_linear", "");
  }
  if (!has_experts) return mlp;
  ExpertsBlock mixture = parts.experts("block_sparse_moe.router.layer", "block_sparse_moe.experts",
                                       config.size("intermediate_size"));
  mixture.routing.renormalizes = true;
  mixture.shared = std::move(mlp);
  return mixture;
}

ModelSpec describe_granitemoehybrid(const Config& given) {
  Config config = given.with_alias("layer_types", "layers_block_type").with_defaults(R"({
    "mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "num_experts_per_tok": 2})");
  require_settings(config, R"({"position_embedding_type": ["nope", "rope"]})");
  if (!config.has("mamba_d_inner"))
    config = config.with("mamba_d_inner", static_cast<double>(config.size("hidden_size") *
                                                              config.size("mamba_expand", 2)));
  return stack_granite_layers(config, [](const LayerParts& parts) {
    LayerSpec layer;
    layer.add(parts.norm("input_layernorm", "attn_norm"), granite_mixer(parts));
    layer.add(parts.norm("post_attention_layernorm", "ffn_norm"), granite_feed_forward(parts));
    return layer;
  });
}

/// Without experts, mlx-lm gives the shared MLP Llama's names.
void notice_split_mlp(Checkpoint& checkpoint) {
  if (checkpoint.tensors.contains("layers.0.mlp.gate_proj.weight"))
    checkpoint.config = Config::parse(R"({"splits_shared_mlp": true})").over(checkpoint.config);
}

/// Only its tensors tell a GGUF layer's kind.
void complete_granite_config(Json& config, const StoredTensors& tensors) {
  for (size_t layer = 0; layer < config["mlp_layer_types"].size(); ++layer) {
    const bool is_mamba = tensors.contains(fmt::format("blk.{}.ssm_in.weight", layer));
    config["layer_types"].push_back(is_mamba ? "mamba" : "attention");
  }
  if (!config.contains("shared_intermediate_size"))
    config["shared_intermediate_size"] = config["intermediate_size"];
}

}  // namespace

Family granitemoehybrid_family() {
  Family family = granite_family();
  family.name = "granitemoehybrid";
  family.describe = describe_granitemoehybrid;
  family.safetensors.after_reading = notice_split_mlp;
  family.gguf.architecture = "granitehybrid";
  family.gguf.defaults = R"({"splits_shared_mlp": true, "gguf_has_rope": true})";
  family.gguf.complete_config = complete_granite_config;
  family.gguf.keys.push_back({"expert_shared_feed_forward_length", "/shared_intermediate_size"});
  return family;
}

}  // namespace bitlens
