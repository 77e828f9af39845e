#pragma once

#include <cmath>

#include "forward/ops.h"
#include "model/walk.h"

namespace bitlens {

/// Gated DeltaNet: linear attention whose matrix state decays, and is corrected towards each value.
struct DeltaNetBlock {
  static constexpr const BranchNames& kBranch = kMixerBranch;
  static constexpr HookPoint kQ{"delta.hook_q"};
  static constexpr HookPoint kK{"delta.hook_k"};
  static constexpr HookPoint kV{"delta.hook_v"};
  static constexpr HookPoint kDecay{"delta.hook_alpha"};
  static constexpr HookPoint kStrength{"delta.hook_beta"};
  static constexpr HookPoint kZ{"delta.hook_z"};
  static constexpr HookPoint kGate{"delta.hook_gate"};
  static constexpr HookPoint kGatedZ{"delta.hook_gated_z"};
  static constexpr std::string_view kHistories[] = {"q history", "k history", "v history"};
  static constexpr std::string_view kState = "state";

  int64_t key_width = 0;
  int64_t value_width = 0;
  bool is_tiled = false;  ///< Value heads take the key heads in rotation, and not in runs.
  LinearSpec q_in;
  LinearSpec k_in;
  LinearSpec v_in;
  LinearSpec gate_in;
  LinearSpec strength_in;
  LinearSpec decay_in;
  ArraySpec convolutions[3];  ///< Of q, k and v.
  NormSpec q_norm;            ///< With no gain. Over √key_width, it gives a head unit length.
  NormSpec k_norm;
  ArraySpec rates;
  ArraySpec decay_bias;
  NormSpec norm;
  LinearSpec out;

  Value run(Ops& ops, const BlockInput& input) const {
    const auto convolve = [&](Value x, size_t role) {
      return ops.convolve(std::move(x), convolutions[role], Nonlinearity::silu, kHistories[role]);
    };
    auto [q, k, v, gate, strength, decay] =
        ops.project(input.normalized, {{q_in, Precision::f32, key_width},
                                       {k_in, Precision::f32, key_width},
                                       {v_in, Precision::activation, value_width},
                                       {gate_in, Precision::activation, value_width},
                                       {strength_in, Precision::f32},
                                       {decay_in, Precision::f32}});
    q = convolve(std::move(q), 0);
    k = convolve(std::move(k), 1);
    v = convolve(std::move(v), 2);
    ops.hook(kQ, q);
    ops.hook(kK, k);
    ops.hook(kV, v);
    ops.hook(kDecay, decay);
    ops.hook(kStrength, strength);

    const float inverse_width = 1 / static_cast<float>(key_width);
    q = ops.scale(ops.normalize(std::move(q), q_norm, {}, Precision::f32), inverse_width);
    k = ops.scale(ops.normalize(std::move(k), k_norm, {}, Precision::f32),
                  std::sqrt(inverse_width));
    Value z = ops.linear_attention({q, k, v, decay, strength, rates, decay_bias, is_tiled}, kState);
    ops.hook(kZ, z);

    ops.hook(kGate, gate);
    z = ops.activate(Nonlinearity::silu, std::move(gate), ops.normalize(std::move(z), norm));
    ops.hook(kGatedZ, z);
    return ops.merge_heads(z, out, {});
  }

  void walk(Walk& walk) const {
    walk.stage("DeltaNet input");
    walk.projection({{"delta.q", "delta_q", &q_in},
                     {"delta.k", "delta_k", &k_in},
                     {"delta.v", "delta_v", &v_in},
                     {"delta.gate", "delta_gate", &gate_in},
                     {"delta.beta", "delta_beta", &strength_in},
                     {"delta.alpha", "delta_alpha", &decay_in}});

    walk.stage("DeltaNet recurrence");
    for (size_t role = 0; role < std::size(convolutions); ++role) {
      walk.array(convolutions[role]);
      walk.recurrent_state(kHistories[role], convolutions[role].depth, convolutions[role].channels);
    }
    walk.norm("delta.q_norm", q_norm);
    walk.norm("delta.k_norm", k_norm);
    walk.array(rates);
    walk.array(decay_bias);
    walk.recurrent_state(kState, decay_in.rows * key_width, value_width);

    walk.stage("DeltaNet output");
    walk.norm("delta.norm", norm);
    walk.projection({{"delta.out", "delta_out", &out}});

    walk.points({kQ, kK, kV, kDecay, kStrength, kZ, kGate, kGatedZ});
    walk.projection_output("delta.q", kQ);
    walk.projection_output("delta.k", kK);
    walk.projection_output("delta.v", kV);
    walk.projection_output("delta.gate", kGate);
    walk.projection_input(kGatedZ);
    walk.projection_output("delta.out", kBranch.output);
  }
};

}  // namespace bitlens
