#pragma once

#include "forward/ops.h"
#include "model/walk.h"

namespace bitlens {

/// Mamba-1, with norms on what selects: a convolution, and then a gated scan whose step size, B
/// and C depend on the token.
struct MambaBlock {
  static constexpr const BranchNames& kBranch = kMixerBranch;
  static constexpr HookPoint kX{"mamba.hook_x"};
  static constexpr HookPoint kStep{"mamba.hook_step"};
  static constexpr HookPoint kY{"mamba.hook_y"};
  static constexpr HookPoint kOut{"mamba.hook_out"};
  static constexpr std::string_view kHistory = "history";
  static constexpr std::string_view kState = "state";

  LinearSpec x_in;
  LinearSpec gate_in;
  ArraySpec convolution;
  LinearSpec step_down;
  LinearSpec b_in;
  LinearSpec c_in;
  NormSpec step_norm;
  NormSpec b_norm;
  NormSpec c_norm;
  LinearSpec step_up;
  ArraySpec decay;
  ArraySpec skip;
  LinearSpec out;

  Value run(Ops& ops, const BlockInput& input) const {
    auto [x, gate] = ops.project(input.normalized, {x_in, gate_in});
    x = ops.convolve(std::move(x), convolution, Nonlinearity::silu, kHistory);
    ops.hook(kX, x);

    auto [steps, b, c] =
        ops.project(x, {step_down, {b_in, Precision::f32}, {c_in, Precision::f32}});
    b = ops.normalize(b, b_norm, {}, Precision::f32);
    c = ops.normalize(c, c_norm, {}, Precision::f32);
    steps = ops.project(ops.normalize(steps, step_norm), step_up, Precision::f32);
    ops.hook(kStep, steps);

    Value y = ops.scan({std::move(x), steps, gate, b, c}, decay, skip, kState);
    ops.hook(kY, y);
    Value output = ops.project(y, out, Precision::residual);
    ops.hook(kOut, output);
    return output;
  }

  void walk(Walk& walk) const {
    walk.stage("Mamba input");
    walk.projection({{"mamba.x", "mamba_x", &x_in}, {"mamba.gate", "mamba_gate", &gate_in}});

    walk.stage("Mamba scan");
    walk.array(convolution);
    walk.recurrent_state(kHistory, convolution.depth, convolution.channels);
    walk.projection({{"mamba.step_down", "mamba_step_down", &step_down},
                     {"mamba.b", "mamba_b", &b_in},
                     {"mamba.c", "mamba_c", &c_in}});
    walk.norm("mamba.step_norm", step_norm);
    walk.norm("mamba.b_norm", b_norm);
    walk.norm("mamba.c_norm", c_norm);
    walk.projection({{"mamba.step_up", "mamba_step_up", &step_up}});
    walk.array(decay);
    walk.array(skip);
    walk.recurrent_state(kState, decay.depth, decay.channels);

    walk.stage("Mamba output");
    walk.projection({{"mamba.out", "mamba_out", &out}});

    walk.points({kX, kStep, kY, kOut});
    walk.projection_output("mamba.x", kX);
    walk.projection_input(kY);
    walk.projection_output("mamba.out", kOut);
  }
};

}  // namespace bitlens
