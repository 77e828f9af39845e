#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// Adds what llama.cpp knows from the name of an architecture, and so does not store. `config` has
/// that name as its "model_type", which becomes transformers'.
void apply_gguf_architecture(Json& config, const StoredTensors& tensors);

}  // namespace bitlens
