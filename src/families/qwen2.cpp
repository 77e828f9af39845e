// Qwen2 and Qwen2.5: Llama with a bias on q, k and v, which no setting announces.

#include "families/family.h"
#include "families/qwen.h"

namespace bitlens {
namespace {

ModelSpec describe_qwen2(const Config& given) {
  const Config config =
      given.with_defaults(R"({"max_position_embeddings": 32768, "sliding_window": 4096})");
  return stack_layers(config, rms_norm(config), [](const LayerParts& parts) {
    return parts.llama_layer({.qkv_bias = true, .slides = qwen_slides(parts)});
  });
}

}  // namespace

Family qwen2_family() {
  Family family{"qwen2", describe_qwen2};
  // LocateAnything has this decoder, and its own code never loads the head that it stores.
  family.wrappers = {.encoders = {"mlp1"},
                     .ignoring_stored_head = {"locateanything"},
                     .tying_by_default = {"internvl"}};
  return family;
}

}  // namespace bitlens
