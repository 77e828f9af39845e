#include "checkpoint/gguf/gguf_architectures.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace bitlens {
namespace {

void settle_llama(Json& config, const StoredTensors& /*tensors*/) {
  if (!config.value("sliding_window", Json()).is_null()) config["model_type"] = "mistral";
  if (config.value("num_experts", Json(0)) > 0) config["model_type"] = "mixtral";
}

/// Attention's scale is not stored. Only the 27B models, known by their depth, have an unusual one.
template <int kLayersOf27B>
void settle_gemma(Json& config, const StoredTensors& /*tensors*/) {
  const Config read(config);
  const int64_t even_share = read.size("hidden_size") / read.size("num_attention_heads");
  const bool is_27b = read.size("num_hidden_layers") == kLayersOf27B;
  config["query_pre_attn_scalar"] = is_27b ? even_share : read.size("head_dim", even_share);
}

void settle_gemma4(Json& config, const StoredTensors& tensors) {
  const Config read(config);
  const std::vector<std::string> types = read.texts("layer_types");
  for (size_t layer = 0; layer < types.size(); ++layer) {
    const bool slides = types[layer] == "sliding_attention";
    for (const std::string key : {"head_dim", "v_head_dim", "rotary_dim"}) {
      config["per_layer_config"][std::to_string(layer)][key] =
          read.size(slides ? "sliding_" + key : key);
    }
    const auto has = [&](const char* name) {
      return tensors.contains(fmt::format("blk.{}.{}.weight", layer, name));
    };
    if (has("attn_k") && !has("attn_v")) config["attention_k_eq_v"] = true;
    if (has("ffn_gate_inp")) config["enable_moe_block"] = true;
  }
  config["top_k_experts"] = config["num_experts_per_tok"];
}

void settle_cohere2_moe(Json& config, const StoredTensors& /*tensors*/) {
  const Config read(config);
  const int64_t gating = read.integer("expert_selection_fn", 0);
  if (gating < 0 || gating > 2) fail("unknown expert gating function {}", gating);
  config["expert_selection_fn"] = gating == 1 ? "softmax" : "sigmoid";
  config["prefix_dense_intermediate_size"] = read.size("intermediate_size");
  config["intermediate_size"] = read.size("moe_intermediate_size");
}

void settle_jamba(Json& config, const StoredTensors& tensors) {
  for (size_t layer = 0; layer < config["mlp_layer_types"].size(); ++layer) {
    const bool is_mamba = tensors.contains(fmt::format("blk.{}.ssm_in.weight", layer));
    config["layers_block_type"].push_back(is_mamba ? "mamba" : "attention");
    if (is_mamba)
      config["per_layer_config"][std::to_string(layer)]["num_key_value_heads"] = nullptr;
  }
}

struct Architecture {
  std::string_view name;
  std::string_view model_type;
  std::string_view defaults = "{}";
  void (*settle)(Json& config, const StoredTensors& tensors) = nullptr;
  GgufHabits habits;
};

constexpr Architecture kArchitectures[] = {
    {"cohere2moe", "cohere2_moe", R"({"norm_topk_prob": false})", settle_cohere2_moe},
    {"gemma2", "gemma2", "{}", settle_gemma<46>},
    {"gemma3", "gemma3", R"({"sliding_window": null})", settle_gemma<62>},
    {"gemma4", "gemma4", "{}", settle_gemma4},
    {"gpt2", "gpt2", "{}", nullptr, {.has_fused_qkv = true}},
    {"gptneox", "gpt_neox", "{}", nullptr, {.has_fused_qkv = true}},
    {"jamba", "jamba", "{}", settle_jamba},
    {"llama", "llama", R"({"rope_theta": 10000})", settle_llama, {.pairs_neighbours = true}},
    {"phi3", "phi3", "{}", nullptr, {.has_fused_qkv = true}},
    {"qwen3moe", "qwen3_moe", R"({"norm_topk_prob": true})"},
    {"qwen3vl", "qwen3_vl"},
    {"qwen3vlmoe", "qwen3_vl_moe"},
};

/// One that is not listed has transformers' name and no habits.
Architecture find_architecture(std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  return found != std::end(kArchitectures) ? *found : Architecture{name, name};
}

}  // namespace

GgufHabits gguf_habits(std::string_view architecture) {
  return find_architecture(architecture).habits;
}

void apply_gguf_architecture(Json& config, const StoredTensors& tensors) {
  // Several families have their own name for this one setting.
  if (config.contains("layer_norm_epsilon"))
    config["layer_norm_eps"] = config["norm_epsilon"] = config["layer_norm_epsilon"];
  const auto name = config["model_type"].get<std::string>();
  const Architecture architecture = find_architecture(name);
  config["model_type"] = architecture.model_type;
  Json complete = parse_json(architecture.defaults);
  complete.update(config);
  config = std::move(complete);
  if (architecture.settle != nullptr) architecture.settle(config, tensors);
}

}  // namespace bitlens
