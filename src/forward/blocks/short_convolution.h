#pragma once

#include "forward/ops.h"
#include "model/walk.h"

namespace bitlens {

/// out(C · convolution(B · x)), with no nonlinearity: a short causal convolution between two gates.
struct ShortConvolutionBlock {
  static constexpr const BranchNames& kBranch = kMixerBranch;
  static constexpr HookPoint kB{"conv.hook_b"};
  static constexpr HookPoint kC{"conv.hook_c"};
  static constexpr HookPoint kX{"conv.hook_x"};
  static constexpr HookPoint kConvolved{"conv.hook_convolved"};
  static constexpr HookPoint kY{"conv.hook_y"};
  static constexpr std::string_view kHistory = "history";

  LinearSpec b_in;
  LinearSpec c_in;
  LinearSpec x_in;
  ArraySpec kernel;
  LinearSpec out;

  Value run(Ops& ops, const BlockInput& input) const {
    const auto times = [&](Value left, const Value& right) {
      return ops.activate(Nonlinearity::identity, std::move(left), right);
    };
    auto [b, c, x] = ops.project(input.normalized, {b_in, c_in, x_in});
    ops.hook(kB, b);
    ops.hook(kC, c);
    ops.hook(kX, x);
    Value convolved =
        ops.convolve(times(std::move(x), b), kernel, Nonlinearity::identity, kHistory);
    ops.hook(kConvolved, convolved);
    Value y = times(std::move(convolved), c);
    ops.hook(kY, y);
    return ops.project(y, out, Precision::residual);
  }

  void walk(Walk& walk) const {
    walk.stage("convolution");
    walk.projection(
        {{"conv.b", "conv_b", &b_in}, {"conv.c", "conv_c", &c_in}, {"conv.x", "conv_x", &x_in}});
    walk.array(kernel);
    walk.recurrent_state(kHistory, kernel.depth, kernel.channels);
    walk.projection({{"conv.out", "conv_out", &out}});

    walk.points({kB, kC, kX, kConvolved, kY});
    walk.projection_output("conv.b", kB);
    walk.projection_output("conv.c", kC);
    walk.projection_output("conv.x", kX);
    walk.projection_input(kY);
    walk.projection_output("conv.out", kBranch.output);
  }
};

}  // namespace bitlens
