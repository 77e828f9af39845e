// Qwen3-Next: Qwen3.5's expert model, with its inputs fused by key head and dense layers by choice.

#include <algorithm>

#include "families/qwen3_5.h"

namespace bitlens {
namespace {

ModelSpec describe_qwen3_next(const Config& given) {
  const Config config = Config::parse(R"({"groups_inputs_by_key_head": true})").over(given);
  const std::vector<double> dense_layers = config.numbers("mlp_only_layers");
  return stack_delta_layers(config, [&](const LayerParts& parts) -> Block {
    const bool is_due = (parts.index + 1) % config.size("decoder_sparse_step", 1) == 0;
    if (parts.is_sparse(is_due && std::ranges::count(dense_layers, parts.index) == 0))
      return qwen_gated_experts(parts, config.flag("norm_topk_prob", true));
    return parts.gated_mlp("mlp", "", config.size("intermediate_size"));
  });
}

}  // namespace

Family qwen3_next_family() { return delta_family("qwen3_next", describe_qwen3_next, "qwen3next"); }

}  // namespace bitlens
