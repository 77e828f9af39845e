#include "compare/arrangements.h"

#include <fmt/format.h>

#include <algorithm>

#include "forward/blocks/delta_net.h"
#include "forward/blocks/latent_attention.h"

namespace bitlens {

Arrangements::Arrangements(const ModelSpec& reference, const ModelSpec& other) {
  for (int64_t layer = 0; layer < std::min(reference.layer_count(), other.layer_count()); ++layer) {
    for (const Branch& first : reference.stack.layers[layer].branches) {
      for (const Branch& second : other.stack.layers[layer].branches) {
        note_value_heads(layer, first.block, second.block);
        note_latent_keys(first.block, second.block);
      }
    }
  }
}

void Arrangements::note_value_heads(int64_t layer, const Block& reference, const Block& other) {
  const auto* first = reference.as<DeltaNetBlock>();
  const auto* second = other.as<DeltaNetBlock>();
  if (first == nullptr || second == nullptr || first->is_tiled == second->is_tiled) return;
  const int64_t key_heads = first->k_in.rows / first->key_width;
  Grid grid{key_heads, first->decay_in.rows / key_heads, first->value_width};
  if (grid.rows == 1 || grid.columns == 1) return;
  if (first->is_tiled) std::swap(grid.rows, grid.columns);
  for (const HookPoint& point : {DeltaNetBlock::kV, DeltaNetBlock::kGate, DeltaNetBlock::kGatedZ})
    grids_[fmt::format("blocks.{}.{}", layer, point.name)] = grid;
  linears_.insert(
      {&second->v_in, &second->gate_in, &second->strength_in, &second->decay_in, &second->out});
}

void Arrangements::note_latent_keys(const Block& reference, const Block& other) {
  const auto* first = reference.as<LatentAttentionBlock>();
  const auto* second = other.as<LatentAttentionBlock>();
  if (first == nullptr || second == nullptr) return;
  if (first->is_k_up_transposed == second->is_k_up_transposed) return;
  const LinearSpec& k_up = second->k_up;
  linears_.insert(&k_up);
  shapes_[&k_up] = {second->heads * k_up.columns, k_up.rows / second->heads};
}

std::pair<int64_t, int64_t> Arrangements::shape_in_reference(const Module& module) const {
  const auto found = shapes_.find(module.linear);
  return found == shapes_.end() ? std::pair(module.info.rows, module.info.columns) : found->second;
}

Array Arrangements::in_others_order(const std::string& hook, const Array& activation) const {
  if (!grids_.contains(hook)) return activation;
  const auto [rows, columns, width] = grids_.at(hook);
  const auto moved = std::make_shared<std::vector<float>>(activation.values.size());
  for (int64_t head = 0; head < std::ssize(*moved) / width; ++head) {
    const int64_t own = head % (rows * columns);
    const int64_t place = head - own + own % columns * rows + own / columns;
    std::ranges::copy(activation.values.subspan(head * width, width),
                      moved->begin() + place * width);
  }
  return {activation.shape, *moved, moved};
}

}  // namespace bitlens
