// StarCoder2: LayerNorm, biases everywhere, an ungated MLP, and by choice a window.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_starcoder2(const Config& given) {
  const Config config = given.with_defaults(R"({
    "max_position_embeddings": 4096, "hidden_act": "gelu_pytorch_tanh",
    "tie_word_embeddings": true})");
  const bool has_bias = config.flag("use_bias", true);
  return stack_layers(
      config, layer_norm(config, "norm_epsilon", true), [&](const LayerParts& parts) {
        LayerSpec layer = parts.llama_layer(
            {.qkv_bias = has_bias, .output_bias = has_bias, .slides = parts.slides(true)});
        layer.branch<MlpBlock>().block = parts.ungated_mlp("mlp.c_fc", "mlp.c_proj", has_bias);
        return layer;
      });
}

}  // namespace

Family starcoder2_family() {
  Family family{"starcoder2", describe_starcoder2};
  family.gguf.window_is_ignored = true;
  family.gguf.lends_keys = true;
  family.gguf.keys = {{"attention.layer_norm_epsilon", "/norm_epsilon"}};
  return family;
}

}  // namespace bitlens
