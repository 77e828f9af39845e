// Mistral: Llama with a window on every layer.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_mistral(const Config& given) {
  const Config config = given.with_defaults(
      R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096})");
  return stack_layers(config, rms_norm(config), [](const LayerParts& parts) {
    return parts.llama_layer({.slides = parts.slides(true)});
  });
}

}  // namespace

Family mistral_family() {
  Family family{"mistral", describe_mistral};
  family.gguf.written_as = "llama";
  family.gguf.recognizes = [](const Config& config) {
    return config.has("sliding_window") && config.number("num_experts", 0) <= 0;
  };
  return family;
}

/// The first Ministral, whose `layer_types` give some layers no window.
Family ministral_family() {
  return {.name = "ministral", .describe = describe_mistral, .is_writable = false};
}

}  // namespace bitlens
