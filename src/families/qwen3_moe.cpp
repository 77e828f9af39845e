// Qwen3-MoE, and the text decoder of Qwen3-VL-MoE: Qwen3 with experts in most layers.

#include <algorithm>

#include "families/family.h"
#include "families/qwen.h"
#include "families/rope.h"

namespace bitlens {
namespace {

ModelSpec describe_qwen3_moe(const Config& given) {
  const Config config = given.with_defaults(R"({
    "max_position_embeddings": 32768, "sliding_window": 4096,
    "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768})");
  const bool has_bias = config.flag("attention_bias", false);
  const std::vector<double> dense_layers = config.numbers("mlp_only_layers");
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    const bool slides = qwen_has_windows(config) && parts.slides(true);
    LayerSpec layer = parts.llama_layer(
        {.qkv_bias = has_bias, .output_bias = has_bias, .head_norms = true, .slides = slides});
    const bool is_due = (parts.index + 1) % config.size("decoder_sparse_step", 1) == 0;
    if (parts.is_sparse(is_due && std::ranges::count(dense_layers, parts.index) == 0)) {
      layer.branch<MlpBlock>().block =
          parts.experts("mlp.gate", "mlp.experts", config.size("moe_intermediate_size"));
      layer.get<ExpertsBlock>().routing.renormalizes = config.flag("norm_topk_prob", false);
    }
    return layer;
  });
}

ModelSpec describe_qwen3_vl_moe(const Config& config) {
  const Config fixed = Config::parse(R"({"norm_topk_prob": true})");
  ModelSpec spec = describe_qwen3_moe(fixed.over(config).with_defaults(R"({
    "max_position_embeddings": 128000, "rope_theta": 500000,
    "num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408})"));
  interleave_rope_axes(config, {24, 20, 20}, spec);
  return spec;
}

std::string_view why_qwen3_moe_is_unwritable(const ModelOutline& model) {
  const auto is_dense = [](const LayerOutline& layer) { return layer.experts == nullptr; };
  if (!model.has_experts() || std::ranges::none_of(model.layers, is_dense)) return {};
  return "llama.cpp cannot load a Qwen3-MoE model that has dense layers";
}

}  // namespace

Family qwen3_moe_family() {
  Family family{"qwen3_moe", describe_qwen3_moe};
  family.gguf.architecture = "qwen3moe";
  family.gguf.defaults = R"({"norm_topk_prob": true})";
  family.gguf.why_unwritable = why_qwen3_moe_is_unwritable;
  return family;
}

Family qwen3_vl_moe_family() {
  Family family{"qwen3_vl_moe", describe_qwen3_vl_moe};
  family.wrappers.encoders = {"visual"};
  family.gguf.architecture = "qwen3vlmoe";
  family.gguf.why_unwritable = why_qwen3_moe_is_unwritable;
  family.gguf.lends_keys = true;
  family.gguf.keys = {{"n_deepstack_layers"}};  // The tower has its own count.
  return family;
}

}  // namespace bitlens
