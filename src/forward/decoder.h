#pragma once

// The one forward pass: an embedding, a stack and a head.

#include "forward/ops.h"
#include "model/spec.h"

namespace bitlens {

/// The part of a stack to run.
struct LayerRange {
  int64_t first = 0;
  std::optional<int64_t> stop;  ///< The layer to stop before. Unset: none.
};

/// The residual after `layers`. If `residual` is given, it enters them in place of the embedding;
/// a draft head takes it as its state.
Value run_decoder(Ops& ops, const ModelSpec& spec, const LayerRange& layers = {},
                  Value residual = {});

Value run_final_norm(Ops& ops, const ModelSpec& spec, Value residual);

/// What a model makes of each token, short of logits: its last state, or a classifier's scores.
Value run_final_states(Ops& ops, const ModelSpec& spec, Value residual);

/// `[tokens, vocabulary]`, from the last layer's residual.
Value run_head(Ops& ops, const ModelSpec& spec, Value residual);

}  // namespace bitlens
