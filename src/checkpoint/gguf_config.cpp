#include "checkpoint/gguf_config.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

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
    {"expert_count", "/num_experts"},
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
    {"rope.scaling.yarn_attn_factor", "/rope_parameters/attention_factor"},
};

/// Keys that change nothing in a forward pass.
bool is_descriptive(std::string_view key) {
  return key == "rope.scaling.finetuned" || key == "expert_used_count" ||
         key == "tensor_data_layout";
}

void translate_key(std::string_view key, const Json& value, Json& config) {
  for (const KeyTranslation& translation : kKeyTranslations) {
    if (translation.gguf == key) {
      config[Json::json_pointer(translation.pointer)] = value;
      return;
    }
  }
  if (!is_descriptive(key)) config["unknown_settings"].push_back(key);
}

void settle_rope_scaling(Json& rope, const Checkpoint& checkpoint) {
  if (rope.value("factor", Json()) == 0) rope.erase("factor");
  if (rope.contains("factor") && !rope.contains("rope_type")) rope["rope_type"] = "linear";
  if (rope.value("rope_type", Json()) == "none") rope["rope_type"] = "default";

  // The only record of Llama 3's scaling: a divisor for the angle of each pair.
  const auto divisors = checkpoint.tensors.find("rope_freqs.weight");
  if (divisors != checkpoint.tensors.end() && divisors->second.matrix) {
    rope["frequency_divisors"] = divisors->second.matrix->decode();
  }
}

}  // namespace

Config translate_gguf_config(const Json& metadata, const Checkpoint& checkpoint) {
  const Json architecture = metadata.value("general.architecture", Json());
  if (!architecture.is_string())
    fail("it is not a language model: general.architecture is missing");

  Json config = {{"model_type", architecture}, {"rope_parameters", Json::object()}};
  const std::string prefix = architecture.get<std::string>() + ".";
  for (const auto& item : metadata.items()) {
    if (item.key().starts_with(prefix)) {
      translate_key(std::string_view(item.key()).substr(prefix.size()), item.value(), config);
    }
  }
  settle_rope_scaling(config["rope_parameters"], checkpoint);

  const auto& tensors = checkpoint.tensors;
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding != tensors.end() && embedding->second.shape.size() == 2) {
    config["vocab_size"] = embedding->second.shape[0];
  }
  config["tie_word_embeddings"] = !tensors.contains("output.weight");
  config["attention_bias"] = tensors.contains("blk.0.attn_output.bias");
  config["mlp_bias"] = tensors.contains("blk.0.ffn_down.bias");
  return Config(std::move(config));
}

}  // namespace bitlens
