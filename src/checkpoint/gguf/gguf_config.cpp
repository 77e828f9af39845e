#include "checkpoint/gguf/gguf_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "checkpoint/gguf/gguf_architectures.h"

namespace bitlens {
namespace {

/// A key after the architecture's prefix, and where its value goes in the config.
struct KeyTranslation {
  std::string_view gguf;
  const char* pointer;
};

constexpr KeyTranslation kKeyTranslations[] = {
    {"block_count", "/num_hidden_layers"},
    {"context_length", "/max_position_embeddings"},
    {"embedding_length", "/hidden_size"},
    {"feed_forward_length", "/intermediate_size"},
    {"vocab_size", "/vocab_size"},
    {"embedding_length_per_layer_input", "/hidden_size_per_layer_input"},
    {"use_parallel_residual", "/use_parallel_residual"},
    {"logit_scale", "/logit_scale"},
    {"attn_logit_softcapping", "/attn_logit_softcapping"},
    {"final_logit_softcapping", "/final_logit_softcapping"},
    {"expert_count", "/num_experts"},
    {"expert_used_count", "/num_experts_per_tok"},
    {"expert_feed_forward_length", "/moe_intermediate_size"},
    {"expert_shared_count", "/num_shared_experts"},
    {"expert_weights_norm", "/norm_topk_prob"},
    {"expert_gating_func", "/expert_selection_fn"},
    {"ssm.conv_kernel", "/mamba_d_conv"},
    {"ssm.inner_size", "/mamba_d_inner"},
    {"ssm.state_size", "/mamba_d_state"},
    {"ssm.time_step_rank", "/mamba_dt_rank"},
    {"attention.sliding_window", "/sliding_window"},
    {"attention.sliding_window_pattern", "/sliding_window_pattern"},
    {"attention.shared_kv_layers", "/num_kv_shared_layers"},
    {"attention.key_length_swa", "/sliding_head_dim"},
    {"attention.value_length_swa", "/sliding_v_head_dim"},
    {"rope.dimension_count_swa", "/sliding_rotary_dim"},
    {"rope.freq_base_swa", "/rope_local_base_freq"},
    {"rope.scaling.attn_factor", "/rope_parameters/attention_factor"},
    {"attention.head_count", "/num_attention_heads"},
    {"attention.head_count_kv", "/num_key_value_heads"},
    {"attention.key_length", "/head_dim"},
    {"attention.value_length", "/v_head_dim"},
    {"attention.layer_norm_rms_epsilon", "/rms_norm_eps"},
    {"attention.layer_norm_epsilon", "/layer_norm_epsilon"},
    {"rope.dimension_count", "/rotary_dim"},
    {"rope.freq_base", "/rope_parameters/rope_theta"},
    {"rope.scale_linear", "/rope_parameters/factor"},
    {"rope.scaling.type", "/rope_parameters/rope_type"},
    {"rope.scaling.factor", "/rope_parameters/factor"},
    {"rope.scaling.original_context_length", "/rope_parameters/original_max_position_embeddings"},
    {"rope.scaling.yarn_beta_fast", "/rope_parameters/beta_fast"},
    {"rope.scaling.yarn_beta_slow", "/rope_parameters/beta_slow"},
    {"rope.scaling.yarn_truncate", "/rope_parameters/truncate"},
    {"rope.scaling.yarn_attn_factor", "/rope_parameters/attention_factor"},
};

/// Keys that change nothing in a forward pass over text, or that the tensors' shapes repeat.
constexpr std::string_view kDescriptiveKeys[] = {
    "rope.scaling.finetuned", "rope.dimension_sections", "n_deepstack_layers",
    "leading_dense_block_count", "expert_shared_feed_forward_length"};

/// Whether this value of a key asks for what bitlens does anyway.
bool is_usual_value(std::string_view key, const Json& value) {
  if (key == "rope.scaling.yarn_ext_factor") return value == 1;  // YaRN in full.
  if (key == "tensor_data_layout") return value == "reference" || value == "Meta AI original pth";
  return false;
}

void translate_key(std::string_view key, const Json& value, Json& config) {
  for (const KeyTranslation& translation : kKeyTranslations) {
    if (translation.gguf == key) {
      if (value.size() > kMostLayers)
        fail("{}: expected at most {} layers, found {}", key, kMostLayers, value.size());
      config[Json::json_pointer(translation.pointer)] = value;
      return;
    }
  }
  if (std::ranges::count(kDescriptiveKeys, key) == 0 && !is_usual_value(key, value))
    config["unknown_settings"].push_back(key);
}

void settle_rope_scaling(Json& rope, const StoredTensors& tensors) {
  if (rope.value("factor", Json()) == 0) rope.erase("factor");
  if (rope.contains("factor") && !rope.contains("rope_type")) rope["rope_type"] = "linear";
  if (rope.value("rope_type", Json()) == "none") rope["rope_type"] = "default";

  // Divisors for the angle of each pair are the only record of Llama 3's scaling and of LongRoPE.
  for (const auto& [tensor, key] : {std::pair("rope_freqs.weight", "frequency_divisors"),
                                    std::pair("rope_factors_short.weight", "short_factor"),
                                    std::pair("rope_factors_long.weight", "long_factor")}) {
    const auto divisors = tensors.find(tensor);
    if (divisors == tensors.end()) continue;
    const StoredMatrix& matrix = *divisors->second.matrix;
    if (static_cast<size_t>(matrix.rows() * matrix.columns()) > kWidestHead)
      fail("tensor {}: it is larger than the widest head, of {}", tensor, kWidestHead);
    rope[key] = matrix.decode();
  }
  if (rope.contains("long_factor")) rope["rope_type"] = "longrope";
}

/// Moves the settings that are lists, one item a layer, to where transformers has them.
void settle_layers(Json& config, const StoredTensors& tensors) {
  if (config.value("sliding_window", Json()) == 0) config["sliding_window"] = nullptr;
  if (config.value("sliding_window_pattern", Json()).is_array()) {
    for (const Json& slides : config["sliding_window_pattern"]) {
      const bool is_set = slides.is_boolean() ? slides.get<bool>() : slides != 0;
      config["layer_types"].push_back(is_set ? "sliding_attention" : "full_attention");
    }
    config.erase("sliding_window_pattern");
  }
  for (const char* key : {"num_attention_heads", "num_key_value_heads", "intermediate_size"}) {
    const Json list = config.value(key, Json());
    if (!list.is_array()) continue;
    config.erase(key);
    for (size_t layer = 0; layer < list.size(); ++layer)
      config["per_layer_config"][std::to_string(layer)][key] = list[layer];
  }
  for (int64_t layer = 0; tensors.contains(fmt::format("blk.{}.attn_norm.weight", layer));
       ++layer) {
    const bool has_router = tensors.contains(fmt::format("blk.{}.ffn_gate_inp.weight", layer));
    config["mlp_layer_types"].push_back(has_router ? "sparse" : "dense");
  }
}

}  // namespace

Config translate_gguf_config(const Json& metadata, const StoredTensors& tensors) {
  const Json& architecture = metadata.at("general.architecture");
  Json config = {{"model_type", architecture}, {"rope_parameters", Json::object()}};
  const std::string prefix = architecture.get<std::string>() + ".";
  for (const auto& item : metadata.items()) {
    if (item.key().starts_with(prefix)) {
      translate_key(std::string_view(item.key()).substr(prefix.size()), item.value(), config);
    } else if (item.key().starts_with("prism.hadamard.")) {  // The stored weights are rotated.
      config["unknown_settings"].push_back(item.key());
    }
  }
  settle_rope_scaling(config["rope_parameters"], tensors);
  settle_layers(config, tensors);
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding != tensors.end() && embedding->second.shape.size() == 2) {
    config["vocab_size"] = config["vocab_size_per_layer_input"] = embedding->second.shape[0];
  }
  config["tie_word_embeddings"] = !tensors.contains("output.weight");
  config["attention_bias"] = tensors.contains("blk.0.attn_output.bias");
  config["mlp_bias"] = tensors.contains("blk.0.ffn_down.bias");
  apply_gguf_architecture(config, tensors);
  return Config(std::move(config));
}

}  // namespace bitlens
