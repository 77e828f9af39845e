// Qwen3.5, 3.6 and 3.8, with and without experts.

#include "families/qwen3_5.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/rope.h"
#include "forward/blocks/delta_net.h"

namespace bitlens {
namespace {

/// The modules that hold the six input planes. Converters join and group them in several ways.
void name_delta_inputs(const LayerParts& parts, int64_t key_heads, DeltaNetBlock& delta) {
  const Config& config = parts.config;
  const auto module = [&](std::string_view own, std::string_view gguf, int64_t turns = 1) {
    return LinearSpec{.name = parts.name(fmt::format("linear_attn.in_proj_{}", own), gguf),
                      .columns = parts.width(),
                      .fused_heads = turns,
                      .gguf_keeps_turns = true};
  };
  const auto in_gguf = [&](std::string_view name) {
    return config.lists("gguf_delta_tensors", name);
  };
  const bool is_grouped = config.flag("groups_inputs_by_key_head", false);
  if (in_gguf("attn_qkv_gate") || (is_grouped && !in_gguf("attn_qkv"))) {
    split_fused(module("qkvz", "attn_qkv_gate", in_gguf("attn_qkv_gate") ? 1 : key_heads),
                {&delta.q_in, &delta.k_in, &delta.v_in, &delta.gate_in});
  } else {
    split_fused(module("qkv", "attn_qkv"), {&delta.q_in, &delta.k_in, &delta.v_in});
    split_fused(module("z", "attn_gate"), {&delta.gate_in});
  }
  if (is_grouped) {
    split_fused(module("ba", "ssm_ba", key_heads), {&delta.strength_in, &delta.decay_in});
  } else if (in_gguf("ssm_beta_alpha")) {
    split_fused(module("ba", "ssm_beta_alpha"), {&delta.strength_in, &delta.decay_in});
  } else {
    split_fused(module("b", "ssm_beta"), {&delta.strength_in});
    split_fused(module("a", "ssm_alpha"), {&delta.decay_in});
  }
}

DeltaNetBlock qwen_delta_net(const LayerParts& parts) {
  const Config& config = parts.config;
  const int64_t key_heads = config.size("linear_num_key_heads");
  const int64_t heads = config.size("linear_num_value_heads");
  if (heads % key_heads != 0) fail("{} value heads cannot share {} key heads", heads, key_heads);
  if (parts.nonlinearity() != Nonlinearity::silu)
    fail("DeltaNet layers take no activation but silu");

  DeltaNetBlock delta;
  delta.key_width = config.size("linear_key_head_dim");
  delta.value_width = config.has("gguf_value_width") ? config.size("gguf_value_width") / heads
                                                     : config.size("linear_value_head_dim");
  if (delta.value_width == 0) fail("the values are too narrow for {} heads", heads);
  // GGUF's converter reorders Qwen3.5's value heads, in blocks of columns that cannot be undone.
  delta.is_tiled =
      config.has("gguf_delta_tensors") && !config.flag("groups_inputs_by_key_head", false);
  delta.q_in.rows = delta.k_in.rows = key_heads * delta.key_width;
  delta.v_in.rows = delta.gate_in.rows = heads * delta.value_width;
  delta.strength_in.rows = delta.decay_in.rows = heads;
  name_delta_inputs(parts, key_heads, delta);

  ArraySpec convolution{parts.name("linear_attn.conv1d", "ssm_conv1d")};
  convolution.depth = config.size("linear_conv_kernel_dim");
  convolution.fused_channels = 2 * delta.q_in.rows + delta.v_in.rows;
  for (ArraySpec& own : delta.convolutions) {
    own = convolution;
    own.channels = &own == &delta.convolutions[2] ? delta.v_in.rows : delta.q_in.rows;
    convolution.first_channel += own.channels;
  }
  delta.q_norm = delta.k_norm = NormSpec{.width = delta.key_width,
                                         .epsilon = 1e-6F / static_cast<float>(delta.key_width),
                                         .has_gain = false};
  delta.rates = {
      .name = parts.name("linear_attn.A_log", "ssm_a"), .channels = heads, .is_log_decay = true};
  delta.decay_bias = {parts.name("linear_attn.dt_bias", "ssm_dt.bias"), heads};
  delta.norm = parts.norm("linear_attn.norm", "ssm_norm", delta.value_width);
  delta.norm.adds_one = false;
  delta.out = {parts.name("linear_attn.out_proj", "ssm_out"), parts.width(), delta.v_in.rows};
  return delta;
}

/// In each head of q's module, the query is followed by a gate.
AttentionBlock qwen_gated_attention(const LayerParts& parts) {
  if (!parts.config.flag("attn_output_gate", true)) fail("attn_output_gate cannot be false");
  const bool has_bias = parts.config.flag("attention_bias", false);
  AttentionBlock attention =
      parts.attention({.qkv_bias = has_bias, .output_bias = has_bias, .head_norms = true});
  LinearSpec both = attention.q;
  both.fused_heads = attention.heads;
  both.gguf_keeps_turns = true;
  attention.gate = attention.q;
  split_fused(both, {&attention.q, &*attention.gate});
  return attention;
}

/// mlx-lm adds the 1 to the norms' gains as it turns the convolutions to `[channels, taps, 1]`.
void notice_converted_norms(Checkpoint& checkpoint) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.ends_with("linear_attn.conv1d.weight") && tensor.shape.size() == 3 &&
        tensor.shape[2] == 1 && tensor.shape[1] > 1) {
      checkpoint.config = Config::parse(R"({"norms_include_one": true})").over(checkpoint.config);
      return;
    }
  }
}

/// Only its tensors tell a GGUF layer's kind, and which of its planes are joined.
void complete_delta_config(Json& config, const StoredTensors& tensors) {
  config["gguf_delta_tensors"] = Json::array();
  for (size_t layer = 0; layer < config["mlp_layer_types"].size(); ++layer) {
    const auto has = [&](std::string_view name) {
      return tensors.contains(fmt::format("blk.{}.{}.weight", layer, name));
    };
    config["layer_types"].push_back(has("ssm_out") ? "linear_attention" : "full_attention");
    if (has("ssm_ba")) config["model_type"] = "qwen3_next";  // Ollama may call it qwen35moe.
    for (const char* name : {"attn_qkv", "attn_qkv_gate", "ssm_beta_alpha"}) {
      if (has("ssm_out") && has(name)) config["gguf_delta_tensors"].push_back(name);
    }
  }
}

/// Ollama's bias has no suffix, and it states the order of value heads that llama.cpp implies.
void restate_delta_file(GgufContents& file) {
  file.rename_tensors("ssm_dt.bias", "ssm_dt");
  file.rename_tensors("ssm_dt", "ssm_dt.bias");
  const bool is_tiled = !file.tensors.contains("blk.0.ssm_ba.weight");
  if (file.keys.value("ssm.v_head_reordered", Json()) == is_tiled)
    file.keys.erase("ssm.v_head_reordered");
}

std::shared_ptr<const ModelSpec> describe_draft_head(const ModelSpec& model,
                                                     const LayerParts& parts, LayerSpec layer) {
  const auto name = [&](std::string_view own, std::string_view gguf) {
    return ModuleName{fmt::format("mtp.{}", own),
                      parts.name("", fmt::format("nextn.{}", gguf)).gguf};
  };
  const auto norm = [&](std::string_view own, std::string_view gguf) {
    NormSpec named = parts.norm_kind;
    named.name = name(own, gguf);
    return named;
  };
  auto head = std::make_shared<ModelSpec>();
  head->trained_context = model.trained_context;
  head->embedding = model.embedding;
  head->head = model.head;
  head->state_input =
      StateInput{norm("pre_fc_norm_embedding", "enorm"), norm("pre_fc_norm_hidden", "hnorm"),
                 LinearSpec{name("fc", "eh_proj"), parts.width(), 2 * parts.width()}};
  head->stack.layers.push_back(std::move(layer));
  head->final_norm = norm("norm", "shared_head_norm");
  return head;
}

ModelSpec with_picture_axes(const Config& config, ModelSpec spec) {
  interleave_rope_axes(config, {11, 11, 10}, spec);
  return spec;
}

ModelSpec describe_qwen3_5(const Config& config) {
  return with_picture_axes(config, stack_delta_layers(config, [](const LayerParts& parts) {
                             return parts.gated_mlp("mlp", "",
                                                    parts.config.size("intermediate_size"));
                           }));
}

ModelSpec describe_qwen3_5_moe(const Config& config) {
  return with_picture_axes(config, stack_delta_layers(config, [](const LayerParts& parts) {
                             return qwen_gated_experts(parts, true);
                           }));
}

}  // namespace

ExpertsBlock qwen_gated_experts(const LayerParts& parts, bool renormalizes) {
  const Config& config = parts.config;
  ExpertsBlock mixture =
      parts.experts("mlp.gate", "mlp.experts", config.size("moe_intermediate_size", 512));
  mixture.routing.renormalizes = renormalizes;
  mixture.shared = parts.gated_mlp("mlp.shared_expert", "_shexp",
                                   config.size("shared_expert_intermediate_size", 512));
  mixture.shared_gate =
      LinearSpec{parts.name("mlp.shared_expert_gate", "ffn_gate_inp_shexp"), 1, parts.width()};
  return mixture;
}

ModelSpec stack_delta_layers(const Config& given,
                             const std::function<Block(const LayerParts&)>& describe_feed_forward) {
  const Config config = without_prediction_layers(given).with_defaults(R"({
    "head_dim": 256, "max_position_embeddings": 32768, "partial_rotary_factor": 0.25,
    "full_attention_interval": 4, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
    "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32})");
  NormSpec norm = rms_norm(config);
  norm.adds_one = !config.flag("norms_include_one", false);
  const auto describe_layer = [&](const LayerParts& parts, bool is_full) {
    LayerSpec layer;
    layer.add(parts.norm("input_layernorm", "attn_norm"),
              is_full ? Block(qwen_gated_attention(parts)) : qwen_delta_net(parts));
    layer.add(parts.norm("post_attention_layernorm", "post_attention_norm"),
              describe_feed_forward(parts));
    return layer;
  };
  ModelSpec spec = stack_layers(config, norm, [&](const LayerParts& parts) {
    const bool is_due = (parts.index + 1) % config.size("full_attention_interval") == 0;
    return describe_layer(
        parts, parts.is_listed_as("layer_types", "full_attention", "linear_attention", is_due));
  });
  const LayerParts head{config, norm, 0, "mtp.layers", spec.layer_count()};
  spec.draft_head = describe_draft_head(spec, head, describe_layer(head, true));
  skip_prediction_layers(config, spec);
  return spec;
}

Family delta_family(std::string_view name, ModelSpec (*describe)(const Config&),
                    std::string_view architecture) {
  Family family{name, describe, false};
  family.safetensors.after_reading = notice_converted_norms;
  family.gguf.architecture = architecture;
  family.gguf.has_fused_qkv = true;
  family.gguf.restate = restate_delta_file;
  family.gguf.complete_config = complete_delta_config;
  family.gguf.keys = {
      {"ssm.conv_kernel", "/linear_conv_kernel_dim"},
      {"ssm.state_size", "/linear_key_head_dim"},
      {"ssm.group_count", "/linear_num_key_heads"},
      {"ssm.time_step_rank", "/linear_num_value_heads"},
      {"ssm.inner_size", "/gguf_value_width"},
      {"expert_shared_feed_forward_length", "/shared_expert_intermediate_size"},
      {"nextn_predict_layers", "/gguf_prediction_layers"},
      {"attention.recurrent_layers"},
      {"full_attention_interval"},
  };
  return family;
}

Family qwen3_5_family() { return delta_family("qwen3_5", describe_qwen3_5, "qwen35"); }

Family qwen3_5_moe_family() {
  return delta_family("qwen3_5_moe", describe_qwen3_5_moe, "qwen35moe");
}

}  // namespace bitlens
