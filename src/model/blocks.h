#pragma once

// The branches of a layer. Each adds its result to the pass's residual.

#include "model/pass.h"

namespace bitlens {

/// These two write the layer's state first, and then go on with the tokens that need to.
void run_attention(Pass& pass, const LayerSpec& layer, const Input& input);
void run_mamba(Pass& pass, const LayerSpec& layer, const Input& input);

/// The MLP, the experts or both. `input` is the norm of `unnormalized`.
void run_feed_forward(Pass& pass, const LayerSpec& layer, const Input& input,
                      const Tensor& unnormalized);

/// Every layer's own input, `[tokens, layers · width of one]`, from the tokens and the first
/// residual.
Tensor embed_layer_inputs(Pass& pass, const LayerInputsSpec& spec, std::span<const Token> tokens);
void run_layer_input(Pass& pass, const LayerInputSpec& spec, const Tensor& all_inputs);

}  // namespace bitlens
