#pragma once

#include <vector>

#include "forward/blocks/attention.h"
#include "forward/blocks/experts.h"
#include "model/spec.h"

namespace bitlens {

/// The blocks of a layer that GGUF's common keys describe. Null: it has none.
struct LayerOutline {
  const AttentionBlock* attention = nullptr;
  const MlpBlock* mlp = nullptr;  ///< Alone, or beside the experts.
  const ExpertsBlock* experts = nullptr;

  bool slides() const { return attention != nullptr && attention->window > 0; }
};

LayerOutline outline_layer(const LayerSpec& layer);

/// A model as GGUF sees it, where one layer of each kind stands for all. The spec must outlive it.
struct ModelOutline {
  /// Throws for a model with no attention.
  explicit ModelOutline(const ModelSpec& model);

  /// `size_in(layer)` for each layer.
  template <class Size>
  std::vector<int32_t> sizes(const Size& size_in) const {
    std::vector<int32_t> all;
    all.reserve(layers.size());
    for (const LayerOutline& layer : layers) all.push_back(static_cast<int32_t>(size_in(layer)));
    return all;
  }

  bool has_rope() const { return !rope.frequencies.empty(); }
  bool has_experts() const { return expert_width > 0; }

  const ModelSpec& spec;
  std::vector<LayerOutline> layers;
  const AttentionBlock* full = nullptr;     ///< The first without a window, or else the first.
  const AttentionBlock* sliding = nullptr;  ///< The first with a window, or else the first.
  RopeSpec rope;                            ///< That of `full`, or else of `sliding`.
  LayerOutline sparse;                      ///< The first layer that has experts.
  int64_t leading_dense_layers = 0;         ///< Those before `sparse`.
  int64_t expert_width = 0;
};

}  // namespace bitlens
