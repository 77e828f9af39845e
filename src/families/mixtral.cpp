// Mixtral: Mistral with experts in place of every MLP.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_mixtral(const Config& given) {
  const Config config = given.with_defaults(R"({
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
    "num_experts": 8, "num_experts_per_tok": 2})");
  ModelSpec spec = stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer = parts.llama_layer({.slides = parts.slides(true)});
    layer.branch<MlpBlock>().block =
        parts.experts("mlp.gate", "mlp.experts", config.size("intermediate_size"));
    layer.get<ExpertsBlock>().routing.renormalizes = true;
    return layer;
  });
  spec.synonyms = {
      {"block_sparse_moe", "mlp"}, {"w1", "gate_proj"}, {"w3", "up_proj"}, {"w2", "down_proj"}};
  return spec;
}

}  // namespace

Family mixtral_family() {
  Family family{"mixtral", describe_mixtral};
  family.mlx.renamings = {{".mlp.", ".block_sparse_moe."}};
  family.gguf.written_as = "llama";
  family.gguf.recognizes = [](const Config& config) { return config.number("num_experts", 0) > 0; };
  return family;
}

}  // namespace bitlens
