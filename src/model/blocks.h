#pragma once

// The branches of a layer. Each adds its result to the pass's residual.

#include "model/pass.h"

namespace bitlens {

/// These two write the layer's state, and go on with the tokens that need to. `input` is the norm
/// of `unnormalized`.
void run_attention(Pass& pass, const LayerSpec& layer, const Input& input,
                   const Tensor& unnormalized);
void run_mamba(Pass& pass, const LayerSpec& layer, const Input& input);

/// The MLP, the experts or both.
void run_feed_forward(Pass& pass, const LayerSpec& layer, const Input& input,
                      const Tensor& unnormalized);

/// Every layer's own input, `[tokens, layers · width of one]`, from the tokens and the first
/// residual.
Tensor embed_layer_inputs(Pass& pass, const LayerInputsSpec& spec, std::span<const Token> tokens);
void run_layer_input(Pass& pass, const LayerInputSpec& spec, const Tensor& all_inputs);

// Their parts.

/// Each is `[tokens, heads · head width]`. A layer without keys of its own has only `q`.
struct Heads {
  Tensor q;
  Tensor k;
  Tensor v;
};

/// The points of `ln1`; or none, if its hooks see each head's own input in project_heads().
NormPoints shared_ln1(const Pass& pass, const LayerSpec& layer);

Heads project_heads(Pass& pass, const LayerSpec& layer, const Input& input,
                    const Tensor& unnormalized);

/// Offers what each head adds to `branch`, which is `o` of `z`, and makes it the sum of any edit.
void offer_head_results(Pass& pass, const AttentionSpec& spec, const Tensor& z,
                        const Tensor& branch);

/// The weighted sum of the chosen experts' outputs.
Tensor run_experts(Pass& pass, const ExpertsSpec& spec, const Input& input,
                   const Tensor& unnormalized);

inline Pass::BranchEnd attention_end(const LayerSpec& layer) {
  return {Point::attn_out,
          pointer_to(layer.attention_post_norm),
          {Point::ln1_post_scale, Point::ln1_post_normalized}};
}

}  // namespace bitlens
