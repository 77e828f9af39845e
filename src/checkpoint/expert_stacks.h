#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// Cuts tensors that stack a layer's experts into one for each, named as in the checkpoints that
/// keep them apart: "…experts.3.gate_proj.weight", or "blk.0.ffn_gate.3.weight" in GGUF.
void unstack_experts(StoredTensors& tensors);

}  // namespace bitlens
