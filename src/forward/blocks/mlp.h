#pragma once

#include "forward/ops.h"
#include "model/walk.h"

namespace bitlens {

/// down(f(gate(x)) · up(x)), or down(f(up(x))) without a gate.
struct MlpBlock {
  static constexpr const BranchNames& kBranch = kFeedForwardBranch;
  static constexpr HookPoint kPre{"mlp.hook_pre"};
  static constexpr HookPoint kPreLinear{"mlp.hook_pre_linear"};
  static constexpr HookPoint kPost{"mlp.hook_post"};

  Nonlinearity nonlinearity = Nonlinearity::silu;
  std::optional<LinearSpec> gate;
  LinearSpec up;
  LinearSpec down;

  Value run(Ops& ops, const BlockInput& input) const {
    Value hidden = gate ? gated(ops, input.normalized) : ungated(ops, input.normalized);
    ops.hook(kPost, hidden);
    return ops.project(hidden, down, Precision::residual);
  }

  Value gated(Ops& ops, const Value& x) const {
    auto [pre, linear] = ops.project(x, {*gate, up});
    ops.hook(kPre, pre);
    ops.hook(kPreLinear, linear);
    return ops.activate(nonlinearity, std::move(pre), linear);
  }

  Value ungated(Ops& ops, const Value& x) const {
    Value pre = ops.project(x, up);
    ops.hook(kPre, pre);
    return ops.activate(nonlinearity, std::move(pre), {});
  }

  void walk(Walk& walk) const {
    walk_parts(walk);
    walk.projection_output("mlp.out", kBranch.output);
  }

  /// For an MLP inside another block, whose output is not the branch's.
  void walk_parts(Walk& walk) const {
    walk.nonlinearity(nonlinearity);
    walk.layer().mlp_width = up.rows;
    walk.stage("gate and up");
    walk.projection({{"mlp.gate", "gate", pointer_to(gate)}, {"mlp.in", "up", &up}});
    walk.points({kPre, gate ? kPreLinear : HookPoint{}, kPost});
    if (gate) walk.projection_output("mlp.gate", kPre);
    walk.projection_output("mlp.in", gate ? kPreLinear : kPre);
    walk.projection_input(kPost);
    walk.stage("down");
    walk.projection({{"mlp.out", "down", &down}});
  }
};

}  // namespace bitlens
