#include "model/inventory.h"

#include <algorithm>
#include <limits>

#include "model/walk.h"

namespace bitlens {

bool Inventory::shares_keys() const {
  return std::ranges::any_of(layers, [](const LayerInventory& layer) {
    return layer.kv_cache && layer.kv_cache->source_layer;
  });
}

int64_t Inventory::longest_short_rope() const {
  for (const LayerInventory& layer : layers) {
    if (layer.rope != nullptr && !layer.rope->long_frequencies.empty())
      return layer.rope->original_context;
  }
  return std::numeric_limits<int64_t>::max();
}

Inventory take_inventory(const ModelSpec& spec) {
  Walk walk;
  walk.stage("embedding");
  walk.table({"embed", "embedding", &spec.embedding});
  walk.points({kEmbedPoint});
  if (spec.positions) {
    walk.table({"pos_embed", "positions", &*spec.positions});
    walk.points({kPositionsPoint});
  }
  if (spec.encoder) {
    if (spec.encoder->token_types)
      walk.table({"type_embed", "token_types", &*spec.encoder->token_types});
    walk.norm("embed.ln", spec.encoder->embedding_norm);
  }
  if (spec.state_input) {
    walk.norm("embedding_norm", spec.state_input->embedding_norm);
    walk.norm("state_norm", spec.state_input->state_norm);
    walk.projection({{"state_input", "state_input", &spec.state_input->projection}});
  }
  if (spec.side_input) spec.side_input->walk(walk);

  walk.stack(spec.stack);

  walk.stage("head");
  if (spec.encoder) {
    if (const ScoringHead* head = pointer_to(spec.encoder->scoring)) {
      walk.projection({{"pooler", "pooler", pointer_to(head->hidden)}});
      walk.projection({{"classifier", "classifier", &head->scores}});
    }
    return std::move(walk).finish();
  }
  walk.norm("ln_final", spec.final_norm, kFinalNormPoints);
  walk.projection({{"unembed", "head", pointer_to(spec.head)}});
  if (!spec.head) walk.alias("unembed", spec.embedding);
  walk.points({kUnembedPoint});

  Inventory inventory = std::move(walk).finish();
  std::vector<ProjectionSpec>& projections = inventory.projections;
  if (spec.head) std::rotate(projections.begin() + 1, projections.end() - 1, projections.end());
  return inventory;
}

ModelShape shape_of(const ModelSpec& spec) {
  ModelShape shape = shape_of(take_inventory(spec));
  shape.family = spec.family;
  shape.width = spec.width();
  shape.vocabulary = spec.vocabulary();
  shape.trained_context = spec.trained_context;
  return shape;
}

ModelShape shape_of(const Inventory& inventory) {
  ModelShape shape{.layers = std::ssize(inventory.layers)};
  for (const LayerInventory& layer : inventory.layers) {
    if (shape.mlp_width == 0) shape.mlp_width = layer.mlp_width;
    if (shape.heads > 0 || !layer.kv_cache) continue;
    shape.heads = layer.kv_cache->heads;
    shape.kv_heads = layer.kv_cache->kv_heads;
    shape.head_width = layer.head_width;
  }
  return shape;
}

ModelTraits traits_of(const ModelSpec& spec, const Inventory& inventory) {
  ModelTraits traits{.embedding_scale = spec.embedding_scale,
                     .logit_scale = spec.logit_scale,
                     .logit_cap = spec.logit_cap,
                     .can_start_anywhere = !spec.side_input && !inventory.shares_keys()};
  traits.can_branch = traits.can_start_anywhere && inventory.recurrent_states.empty();
  for (const LayerInventory& layer : inventory.layers) traits.layers.push_back(layer.traits);
  return traits;
}

}  // namespace bitlens
