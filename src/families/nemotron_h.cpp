// Nemotron-H: each layer is one block, of Mamba-2, attention with no position encoding, an MLP or
// experts. MLPs and experts have no gate.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/biased_routing.h"
#include "families/family.h"
#include "families/mamba2_parts.h"

namespace bitlens {
namespace {

ExpertsBlock nemotron_experts(const LayerParts& parts, bool has_bias) {
  const Config& config = parts.config;
  ExpertsBlock mixture = biased_experts(parts, "mixer");
  const int64_t width = config.size("moe_latent_size", parts.width());
  if (config.has("moe_latent_size")) {
    mixture.latent_down = {parts.name("mixer.fc1_latent_proj", "ffn_latent_down"), width,
                           parts.width(), has_bias};
    mixture.latent_up = {parts.name("mixer.fc2_latent_proj", "ffn_latent_up"), parts.width(), width,
                         has_bias};
  }
  for (ExpertSpec& expert : mixture.experts) {
    expert.gate.reset();
    expert.up.columns = expert.down.rows = width;
  }
  mixture.shared = parts.gated_mlp("mixer.shared_experts", "_shexp",
                                   config.size("moe_shared_expert_intermediate_size"), has_bias);
  mixture.shared->gate.reset();
  return mixture;
}

/// `kind` is a letter of `hybrid_override_pattern`, or an entry of `layers_block_type`.
Block nemotron_block(const LayerParts& parts, std::string_view kind) {
  const bool has_bias = parts.config.flag("mlp_bias", false);
  if (kind == "M" || kind == "mamba" || kind == "linear_attention")
    return mamba2_block(parts, "mixer");
  if (kind == "*" || kind == "attention" || kind == "full_attention")
    return parts.attention({.has_rope = false, .module = "mixer"});
  if (kind == "-" || kind == "mlp")
    return parts.ungated_mlp("mixer.up_proj", "mixer.down_proj", has_bias);
  if (kind == "E" || kind == "moe") return nemotron_experts(parts, has_bias);
  fail("layer {} is of the unknown kind \"{}\"", parts.index, kind);
}

ModelSpec describe_nemotron_h(const Config& given) {
  Config config = given.with_defaults(R"({
    "max_position_embeddings": 4096, "layer_norm_epsilon": 1e-5, "head_dim": 128, "n_groups": 8,
    "num_key_value_heads": 8, "mlp_hidden_act": "relu2", "ssm_state_size": 128})");
  for (const auto& [alias, key] : {std::pair("rms_norm_eps", "layer_norm_epsilon"),
                                   {"mamba_n_heads", "mamba_num_heads"},
                                   {"mamba_d_head", "mamba_head_dim"},
                                   {"mamba_n_groups", "n_groups"},
                                   {"mamba_d_state", "ssm_state_size"},
                                   {"mamba_d_conv", "conv_kernel"},
                                   {"mamba_conv_bias", "use_conv_bias"},
                                   {"time_step_limit", "mamba_dt_limit"},
                                   {"layers_block_type", "layer_types"}})
    config = config.with_alias(alias, key);
  if (given.has("layer_norm_epsilon"))  // transformers ignores an rms_norm_eps beside it.
    config = config.with("rms_norm_eps", given.positive("layer_norm_epsilon"));
  if (config.text("mamba_hidden_act", "silu") != "silu")
    fail("Mamba layers take no activation but silu");
  config = Config(Json{{"hidden_act", config.text("mlp_hidden_act")},
                       {"mamba_proj_bias", config.flag("use_bias", false)}})
               .over(config);

  std::vector<std::string> kinds = config.texts("layers_block_type");
  if (kinds.empty()) {
    for (const char letter : config.text("hybrid_override_pattern")) kinds.emplace_back(1, letter);
  }
  config = without_prediction_layers(
      config.with("num_hidden_layers", static_cast<double>(kinds.size())));
  ModelSpec spec = stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer;
    layer.add(parts.norm("norm", "attn_norm"), nemotron_block(parts, kinds[parts.index]));
    return layer;
  });
  skip_prediction_layers(config, spec);
  spec.embedding.name.transformers = "embeddings";
  spec.final_norm.name.transformers = "norm_f";
  spec.synonyms = {{"fc1", "up_proj"}, {"fc2", "down_proj"}};
  return spec;
}

void restate_nemotron_file(GgufContents& file) {  // These are Ollama's names.
  file.rename_tensors("ffn_latent_in", "ffn_latent_down");
  file.rename_tensors("ffn_latent_out", "ffn_latent_up");
}

/// Only its tensors tell a GGUF layer's kind.
void complete_nemotron_config(Json& config, const StoredTensors& tensors) {
  for (size_t layer = 0; layer < config["mlp_layer_types"].size(); ++layer) {
    const auto has = [&](std::string_view name) {
      return tensors.contains(fmt::format("blk.{}.{}.weight", layer, name));
    };
    if (has("ffn_latent_down")) {
      const StoredTensor& down = tensors.at(fmt::format("blk.{}.ffn_latent_down.weight", layer));
      if (!down.shape.empty()) config.emplace("moe_latent_size", down.shape[0]);
    }
    const char* kind = has("ffn_gate_inp") ? "moe" : "mlp";
    if (has("attn_output")) kind = "attention";
    config["layers_block_type"].push_back(has("ssm_in") ? "mamba" : kind);
  }
}

}  // namespace

Family nemotron_h_family() {
  Family family{"nemotron_h", describe_nemotron_h, false};
  family.wrappers.prefixes = {"backbone."};
  family.safetensors.embedding = "embeddings.weight";
  family.gguf.other_architectures = {"nemotron_h_moe"};
  family.gguf.restate = restate_nemotron_file;
  family.gguf.defaults = R"({"norm_topk_prob": false})";
  family.gguf.complete_config = complete_nemotron_config;
  family.gguf.keys = with_mamba2_keys(with_biased_routing_keys(
      {{"expert_shared_feed_forward_length", "/moe_shared_expert_intermediate_size"},
       {"moe_latent_size", "/moe_latent_size"}}));
  return family;
}

}  // namespace bitlens
