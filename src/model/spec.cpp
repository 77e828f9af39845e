#include "model/spec.h"

namespace bitlens {

std::vector<ProjectionSpec> list_projections(const ModelSpec& spec) {
  std::vector<ProjectionSpec> all = {{{}, {{"embedding", &spec.embedding}}}};
  if (spec.head) all.push_back({{}, {{"head", &*spec.head}}});
  if (spec.positions) all.push_back({{}, {{"positions", &*spec.positions}}});
  for (int64_t layer = 0; layer < std::ssize(spec.layers); ++layer) {
    const AttentionSpec& attention = spec.layers[layer].attention;
    const MlpSpec& mlp = spec.layers[layer].mlp;
    all.push_back({layer, {{"q", &attention.q}, {"k", &attention.k}, {"v", &attention.v}}});
    all.push_back({layer, {{"o", &attention.o}}});
    all.push_back({layer});
    if (mlp.gate) all.back().planes.push_back({"gate", &*mlp.gate});
    all.back().planes.push_back({"up", &mlp.up});
    all.push_back({layer, {{"down", &mlp.down}}});
  }
  return all;
}

std::vector<const NormSpec*> list_norms(const ModelSpec& spec) {
  std::vector<const NormSpec*> all = {&spec.final_norm};
  for (const LayerSpec& layer : spec.layers) {
    all.insert(all.end(), {&layer.attention_norm, &layer.mlp_norm});
    if (layer.attention.q_norm) all.push_back(&*layer.attention.q_norm);
    if (layer.attention.k_norm) all.push_back(&*layer.attention.k_norm);
  }
  return all;
}

ModelShape shape_of(const ModelSpec& spec) {
  const LayerSpec& first = spec.layers.front();
  return {.family = spec.family,
          .layers = std::ssize(spec.layers),
          .width = spec.width(),
          .mlp_width = first.mlp.up.rows,
          .heads = first.attention.heads,
          .kv_heads = first.attention.kv_heads,
          .head_width = first.attention.head_width,
          .vocabulary = spec.vocabulary(),
          .trained_context = spec.trained_context};
}

}  // namespace bitlens
