// Gemma: Llama with GELU, norm gains of 1 + w, and a scaled, tied embedding.

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/family.h"
#include "families/gemma.h"
#include "families/parts.h"

namespace bitlens {

NormSpec gemma_norm(const Config& config) {
  NormSpec norm = rms_norm(config);
  norm.adds_one = true;
  return norm;
}

LayerSpec gemma_sandwich_layer(const LayerParts& parts, const LlamaVariant& variant) {
  LayerSpec layer = parts.llama_layer(variant);
  layer.branch<AttentionBlock>().post_norm =
      parts.norm("post_attention_layernorm", "post_attention_norm");
  layer.branch<MlpBlock>().norm = parts.norm("pre_feedforward_layernorm", "ffn_norm");
  layer.branch<MlpBlock>().post_norm = parts.norm("post_feedforward_layernorm", "post_ffw_norm");
  if (parts.config.has("hidden_activation"))
    layer.get<MlpBlock>().nonlinearity = parts.nonlinearity("hidden_activation");
  return layer;
}

ModelSpec stack_gemma_layers(const Config& given, const NormSpec& norm_kind,
                             const std::function<LayerSpec(LayerParts)>& describe_layer) {
  const Config config = given.with_defaults(R"({
    "head_dim": 256, "max_position_embeddings": 8192, "tie_word_embeddings": true,
    "hidden_act": "gelu_pytorch_tanh", "hidden_activation": "gelu_pytorch_tanh"})");
  // With the value "vision", only the tokens of a picture attend both ways.
  constexpr std::string_view kBothWays = "use_bidirectional_attention";
  if (config.is_text(kBothWays) ? config.text(kBothWays) != "vision"
                                : config.flag(kBothWays, false)) {
    fail("bidirectional attention is not supported");
  }
  ModelSpec spec = stack_layers(config, norm_kind, describe_layer);
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.width()));
  spec.logit_cap = static_cast<float>(config.number("final_logit_softcapping", 0));
  spec.stack.residual_exceeds_f16 = true;
  return spec;
}

void infer_gemma_attention_scale(Json& config, int64_t layers_of_27b) {
  const Config read(config);
  const int64_t even_share = read.size("hidden_size") / read.size("num_attention_heads");
  const bool is_27b = read.size("num_hidden_layers") == layers_of_27b;
  config["query_pre_attn_scalar"] = is_27b ? even_share : read.size("head_dim", even_share);
}

namespace {

ModelSpec describe_gemma(const Config& config) {
  const bool has_bias = config.flag("attention_bias", false);
  return stack_gemma_layers(config, gemma_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer = parts.llama_layer({.qkv_bias = has_bias, .output_bias = has_bias});
    // The first releases say "gelu", and mean its tanh form.
    Nonlinearity& f = layer.get<MlpBlock>().nonlinearity;
    if (f == Nonlinearity::gelu_erf) f = Nonlinearity::gelu_tanh;
    return layer;
  });
}

}  // namespace

Family gemma_family() { return {"gemma", describe_gemma}; }

}  // namespace bitlens
