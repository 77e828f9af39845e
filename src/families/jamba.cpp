// Jamba: Mamba in most layers and attention in a few, experts in some, and no position encoding.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/family.h"
#include "families/parts.h"
#include "families/settings.h"
#include "forward/blocks/mamba.h"

namespace bitlens {
namespace {

MambaBlock jamba_mamba(const LayerParts& parts) {
  const Config& config = parts.config;
  const int64_t width = parts.width();
  const int64_t channels = config.size("mamba_d_inner", width * config.size("mamba_expand", 2));
  const int64_t states = config.size("mamba_d_state", 16);
  const int64_t automatic_rank = (width + 15) / 16;
  const bool is_automatic =
      config.is_text("mamba_dt_rank") && config.text("mamba_dt_rank") == "auto";
  const int64_t rank = is_automatic ? automatic_rank : config.size("mamba_dt_rank", automatic_rank);
  const bool has_bias = config.flag("mamba_proj_bias", false);
  if (parts.nonlinearity() != Nonlinearity::silu) fail("Mamba layers take no activation but silu");

  MambaBlock mamba;
  mamba.x_in.rows = mamba.gate_in.rows = channels;
  split_fused(
      {.name = parts.name("mamba.in_proj", "ssm_in"), .columns = width, .has_bias = has_bias},
      {&mamba.x_in, &mamba.gate_in});
  mamba.convolution = {parts.name("mamba.conv1d", "ssm_conv1d"), channels};
  mamba.convolution.depth = config.size("mamba_d_conv", 4);
  mamba.convolution.has_bias = config.flag("mamba_conv_bias", true);

  mamba.step_down.rows = rank;
  mamba.b_in.rows = mamba.c_in.rows = states;
  split_fused({.name = parts.name("mamba.x_proj", "ssm_x"), .columns = channels},
              {&mamba.step_down, &mamba.b_in, &mamba.c_in});
  mamba.step_norm = parts.norm("mamba.dt_layernorm", "ssm_dt_norm", rank);
  mamba.b_norm = parts.norm("mamba.b_layernorm", "ssm_b_norm", states);
  mamba.c_norm = parts.norm("mamba.c_layernorm", "ssm_c_norm", states);
  mamba.step_up = {parts.name("mamba.dt_proj", "ssm_dt"), channels, rank, true};

  mamba.decay = {.name = parts.name("mamba.A_log", "ssm_a"),
                 .channels = channels,
                 .depth = states,
                 .is_log_decay = true};
  mamba.skip = {parts.name("mamba.D", "ssm_d"), channels};
  mamba.out = {parts.name("mamba.out_proj", "ssm_out"), width, channels, has_bias};
  return mamba;
}

LayerSpec jamba_layer(const LayerParts& parts) {
  const Config& config = parts.config;
  const auto is_due = [&](const std::string& kind) {
    return parts.index % config.size(kind + "_layer_period") ==
           config.integer(kind + "_layer_offset");
  };
  const int64_t mlp_width = config.size("intermediate_size");
  const bool attends =
      parts.is_listed_as("layers_block_type", "attention", "mamba", is_due("attn"));
  LayerSpec layer;
  layer.add(parts.norm("input_layernorm", "attn_norm"),
            attends ? Block(parts.attention({.has_rope = false})) : jamba_mamba(parts));
  const bool is_sparse = parts.is_sparse(is_due("expert") && config.integer("num_experts") > 1);
  layer.add(parts.norm("pre_ff_layernorm", "ffn_norm"),
            is_sparse
                ? Block(parts.experts("feed_forward.router", "feed_forward.experts", mlp_width))
                : parts.gated_mlp("feed_forward", "", mlp_width));
  return layer;
}

ModelSpec describe_jamba(const Config& given) {
  const Config config = given.with_defaults(R"({
    "max_position_embeddings": 262144, "num_experts": 16, "num_experts_per_tok": 2,
    "attn_layer_period": 8, "attn_layer_offset": 4,
    "expert_layer_period": 2, "expert_layer_offset": 1})");
  require_settings(config, R"({"norm_topk_prob": [false]})");
  ModelSpec spec = stack_layers(config, rms_norm(config), jamba_layer);
  spec.final_norm.name.transformers = "final_layernorm";
  return spec;
}

/// Only its tensors tell a GGUF layer's kind. A Mamba layer is stored with 0 heads of keys.
void complete_jamba_config(Json& config, const StoredTensors& tensors) {
  for (size_t layer = 0; layer < config["mlp_layer_types"].size(); ++layer) {
    const bool is_mamba = tensors.contains(fmt::format("blk.{}.ssm_in.weight", layer));
    config["layers_block_type"].push_back(is_mamba ? "mamba" : "attention");
    if (is_mamba)
      config["per_layer_config"][std::to_string(layer)]["num_key_value_heads"] = nullptr;
  }
}

/// One size of one part of the Mamba layers, which are all alike. No key if there are none.
template <auto kPart, auto kSize>
GgufValue mamba_size(const ModelOutline& model) {
  for (const LayerSpec& layer : model.spec.stack.layers) {
    if (const MambaBlock* mamba = layer.find<MambaBlock>()) return (mamba->*kPart).*kSize;
  }
  return {};
}

}  // namespace

Family jamba_family() {
  Family family{"jamba", describe_jamba};
  family.gguf.bare_tensors = {".ssm_a", ".ssm_d"};
  family.gguf.complete_config = complete_jamba_config;
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      {"ssm.conv_kernel", "/mamba_d_conv", mamba_size<&MambaBlock::convolution, &ArraySpec::depth>},
      {"ssm.inner_size", "/mamba_d_inner", mamba_size<&MambaBlock::x_in, &LinearSpec::rows>},
      {"ssm.state_size", "/mamba_d_state", mamba_size<&MambaBlock::b_in, &LinearSpec::rows>},
      {"ssm.time_step_rank", "/mamba_dt_rank",
       mamba_size<&MambaBlock::step_down, &LinearSpec::rows>},
      {.name = "expert_feed_forward_length", .value = never_written},
  };
  return family;
}

}  // namespace bitlens
