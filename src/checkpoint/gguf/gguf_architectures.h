#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// How an architecture's tensors are laid out.
struct GgufHabits {
  bool has_fused_qkv = false;     ///< Its family has q, k and v as one module.
  bool pairs_neighbours = false;  ///< See neighbouring_places().
};

GgufHabits gguf_habits(std::string_view architecture);

/// Adds what llama.cpp knows from the name of an architecture, and so does not store. `config` has
/// that name as its "model_type", which becomes transformers'.
void apply_gguf_architecture(Json& config, const StoredTensors& tensors);

}  // namespace bitlens
