#pragma once

// Per-layer embeddings: each layer adds something of the token itself to the residual.

#include <cmath>

#include "forward/ops.h"
#include "model/walk.h"

namespace bitlens {

/// The side input: every layer's own input, side by side. With p columns each, and d the model's
/// width, it is (√p · embedding(token) + norm(projection(the first residual) / √d)) / √2.
struct LayerInputsBlock {
  static constexpr BranchNames kBranch{};

  LinearSpec embedding;
  LinearSpec projection;
  NormSpec norm;

  Value run(Ops& ops, const BlockInput& input) const {
    const auto root = [](int64_t width) { return std::sqrt(static_cast<float>(width)); };
    Value own = ops.embed(embedding, Lookup::id, root(norm.width), Precision::f32);
    Value projected = ops.scale(ops.project(input.residual, projection, Precision::f32),
                                1 / root(projection.columns));
    projected = ops.normalize(std::move(projected), norm, {}, Precision::f32);
    return ops.scale(ops.add(std::move(own), projected), std::sqrt(0.5F));
  }

  void walk(Walk& walk) const {
    walk.table({"layer_inputs.embed", "layer_embedding", &embedding});
    walk.projection({{"layer_inputs.projection", "layer_projection", &projection}});
    walk.norm("layer_inputs.norm", norm);
  }
};

/// down(f(gate(residual)) · the layer's own part of the side input)
struct LayerInputBlock {
  static constexpr BranchNames kBranch{.post_norm = "layer_input.norm",
                                       .output = {"hook_layer_input_out"}};

  Nonlinearity nonlinearity = Nonlinearity::gelu_tanh;
  LinearSpec gate;
  LinearSpec down;
  int64_t first_column = 0;  ///< Where the layer's part of the side input starts.

  Value run(Ops& ops, const BlockInput& input) const {
    const Value own = ops.slice(input.side_input, first_column, gate.rows, Precision::activation);
    const Value hidden = ops.activate(nonlinearity, ops.project(input.residual, gate), own);
    return ops.project(hidden, down, Precision::residual);
  }

  void walk(Walk& walk) const {
    walk.stage("layer inputs");
    walk.projection({{"layer_input.gate", "input_gate", &gate}});
    walk.projection({{"layer_input.out", "input_out", &down}});
  }
};

}  // namespace bitlens
