// Ministral 3 and Devstral 2: Mistral with no window by default, and queries that grow with their
// position. Every Mistral 3 has this architecture in GGUF.

#include <nlohmann/json.hpp>

#include "families/family.h"
#include "families/parts.h"
#include "families/rope.h"

namespace bitlens {
namespace {

ModelSpec describe_ministral3(const Config& given) {
  constexpr std::string_view kYarn = R"({
    "rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1, "mscale_all_dim": 1,
    "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1})";
  const Config config = with_default_rope(given, kYarn).with_defaults(R"({
    "head_dim": 128, "num_key_value_heads": 8, "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-5})");
  const Config rope = config.section("rope_scaling").over(config.section("rope_parameters"));
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer = parts.llama_layer({.slides = parts.slides(true)});
    auto& attention = layer.get<AttentionBlock>();
    attention.query_growth = static_cast<float>(rope.number("llama_4_scaling_beta", 0));
    if (attention.query_growth != 0)
      attention.growth_period = rope.size("original_max_position_embeddings");
    return layer;
  });
}

/// llama.cpp stores only `mscale_all_dim`, and implies an `mscale` of 1.
void complete_ministral3_config(Json& config, const StoredTensors& /*tensors*/) {
  config["rope_parameters"].emplace("mscale", 1);
}

}  // namespace

Family ministral3_family() {
  Family family{"ministral3", describe_ministral3, false};
  family.wrappers.tying_by_default = {"mistral3"};
  family.gguf.architecture = "mistral3";
  family.gguf.permutes_qk = true;
  family.gguf.defaults = R"({"head_dim": null})";
  family.gguf.restate = [](GgufContents& file) {
    file.rename_key("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
    file.rename_key("rope.scaling_beta", "attention.temperature_scale");
    for (const char* key : {"attention.key_length", "attention.value_length"}) {
      if (file.keys.value(key, Json()) == 0) file.keys.erase(key);  // Ollama's "not given".
    }
  };
  family.gguf.complete_config = complete_ministral3_config;
  family.gguf.keys = {
      {"rope.scaling.mscale", "/rope_parameters/mscale"},
      {"rope.scaling.yarn_log_multiplier", "/rope_parameters/mscale_all_dim"},
      {"attention.temperature_scale", "/rope_parameters/llama_4_scaling_beta"},
  };
  return family;
}

}  // namespace bitlens
