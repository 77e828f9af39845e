// SmolLM3: Llama in which some layers, as a rule every fourth, encode no positions.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_smollm3(const Config& given) {
  const Config config = given.with_defaults(R"({
    "max_position_embeddings": 32768, "rope_theta": 2e6, "tie_word_embeddings": true})");
  const std::vector<double> rotates = config.numbers("no_rope_layers");  // 1 means that it does.
  if (!rotates.empty() && std::ssize(rotates) < config.size("num_hidden_layers"))
    fail("expected no_rope_layers to have {} entries, found {}", config.size("num_hidden_layers"),
         rotates.size());
  const bool has_bias = config.flag("attention_bias", false);
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    const bool has_rope = rotates.empty()
                              ? (parts.index + 1) % config.size("no_rope_layer_interval", 4) != 0
                              : rotates[parts.index] != 0;
    return parts.llama_layer(
        {.qkv_bias = has_bias,
         .output_bias = has_bias,
         .mlp_bias = config.flag("mlp_bias", false),
         .slides = parts.slides(config.flag("use_sliding_window", false) && !has_rope),
         .has_rope = has_rope});
  });
}

/// GGUF has flags where transformers has numbers.
void complete_smollm3_config(Json& config, const StoredTensors& /*tensors*/) {
  for (Json& rotates : config["no_rope_layers"]) {
    if (rotates.is_boolean()) rotates = rotates.get<bool>() ? 1 : 0;
  }
}

}  // namespace

Family smollm3_family() {
  Family family{"smollm3", describe_smollm3, false};
  family.gguf.permutes_qk = true;
  family.gguf.complete_config = complete_smollm3_config;
  family.gguf.keys = {{"attention.rope_pattern", "/no_rope_layers"}};
  return family;
}

}  // namespace bitlens
