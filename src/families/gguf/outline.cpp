#include "families/gguf/outline.h"

#include "base/error.h"

namespace bitlens {

LayerOutline outline_layer(const LayerSpec& layer) {
  const auto* experts = layer.find<ExpertsBlock>();
  return {layer.find<AttentionBlock>(),
          experts != nullptr ? pointer_to(experts->shared) : layer.find<MlpBlock>(), experts};
}

ModelOutline::ModelOutline(const ModelSpec& model) : spec(model) {
  for (const LayerSpec& described : spec.stack.layers) {
    const LayerOutline& layer = layers.emplace_back(outline_layer(described));
    const AttentionBlock*& first_of_its_kind = layer.slides() ? sliding : full;
    if (first_of_its_kind == nullptr) first_of_its_kind = layer.attention;
    if (layer.experts != nullptr && !has_experts()) {
      sparse = layer;
      leading_dense_layers = std::ssize(layers) - 1;
      expert_width = layer.experts->experts[0].up.rows;
    }
  }
  if (full == nullptr) full = sliding;
  if (sliding == nullptr) sliding = full;
  if (full == nullptr) fail("GGUF cannot describe a model with no attention");
  rope = full->rope.value_or(sliding->rope.value_or(RopeSpec()));
}

}  // namespace bitlens
