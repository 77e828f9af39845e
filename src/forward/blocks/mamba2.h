#pragma once

#include "forward/ops.h"
#include "model/walk.h"

namespace bitlens {

/// Mamba-2: after a convolution, linear attention with C for queries, B for keys and x for values.
/// Each head decays at one rate, and a group of heads shares B and C.
struct Mamba2Block {
  static constexpr const BranchNames& kBranch = kMixerBranch;
  static constexpr HookPoint kX{"mamba.hook_x"};
  static constexpr HookPoint kB{"mamba.hook_b"};
  static constexpr HookPoint kC{"mamba.hook_c"};
  static constexpr HookPoint kStep{"mamba.hook_step"};
  static constexpr HookPoint kY{"mamba.hook_y"};
  static constexpr HookPoint kGate{"mamba.hook_gate"};
  static constexpr HookPoint kGatedY{"mamba.hook_gated_y"};
  static constexpr std::string_view kHistories[] = {"x history", "b history", "c history"};
  static constexpr std::string_view kState = "state";

  int64_t head_width = 0;
  int64_t state_size = 0;
  LinearSpec gate_in;
  LinearSpec x_in;
  LinearSpec b_in;
  LinearSpec c_in;
  LinearSpec step_in;
  ArraySpec convolutions[3];  ///< Of x, B and C.
  ArraySpec rates;
  ArraySpec step_bias;
  ArraySpec skip;
  NormSpec norm;
  LinearSpec out;

  Value run(Ops& ops, const BlockInput& input) const {
    const auto convolve = [&](Value x, size_t role) {
      return ops.convolve(std::move(x), convolutions[role], Nonlinearity::silu, kHistories[role]);
    };
    auto [gate, x, b, c, steps] =
        ops.project(input.normalized, {{gate_in, Precision::f32, head_width},
                                       {x_in, Precision::f32, head_width},
                                       {b_in, Precision::f32, state_size},
                                       {c_in, Precision::f32, state_size},
                                       {step_in, Precision::f32}});
    x = convolve(std::move(x), 0);
    b = convolve(std::move(b), 1);
    c = convolve(std::move(c), 2);
    ops.hook(kX, x);
    ops.hook(kB, b);
    ops.hook(kC, c);
    ops.hook(kStep, steps);

    Value y = ops.linear_attention({c, b, x, steps, {}, rates, step_bias, false, &skip}, kState);
    ops.hook(kY, y);
    ops.hook(kGate, gate);
    y = ops.normalize(ops.activate(Nonlinearity::silu, std::move(gate), y), norm);
    ops.hook(kGatedY, y);
    return ops.merge_heads(y, out, {});
  }

  void walk(Walk& walk) const {
    walk.stage("Mamba input");
    walk.projection({{"mamba.gate", "mamba_gate", &gate_in},
                     {"mamba.x", "mamba_x", &x_in},
                     {"mamba.b", "mamba_b", &b_in},
                     {"mamba.c", "mamba_c", &c_in},
                     {"mamba.step", "mamba_step", &step_in}});

    walk.stage("Mamba scan");
    for (size_t role = 0; role < std::size(convolutions); ++role) {
      walk.array(convolutions[role]);
      walk.recurrent_state(kHistories[role], convolutions[role].depth, convolutions[role].channels);
    }
    walk.array(rates);
    walk.array(step_bias);
    walk.array(skip);
    walk.recurrent_state(kState, step_in.rows * state_size, head_width);

    walk.stage("Mamba output");
    walk.norm("mamba.norm", norm);
    walk.projection({{"mamba.out", "mamba_out", &out}});

    walk.points({kX, kB, kC, kStep, kY, kGate, kGatedY});
    walk.projection_output("mamba.x", kX);
    walk.projection_output("mamba.gate", kGate);
    walk.projection_input(kGatedY);
    walk.projection_output("mamba.out", kBranch.output);
  }
};

}  // namespace bitlens
