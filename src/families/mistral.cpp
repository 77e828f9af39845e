// Mistral: Llama with a window on every layer.

#include "families/parts.h"
#include "families/registry.h"

namespace bitlens {

ModelSpec describe_mistral(const Config& given) {
  const Config config = given.with_defaults(
      R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096})");
  return stack_layers(config, rms_norm(config), [](const LayerParts& parts) {
    return parts.llama_layer({.slides = parts.slides(true)});
  });
}

}  // namespace bitlens
