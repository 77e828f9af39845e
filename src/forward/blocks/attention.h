#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "forward/ops.h"
#include "model/walk.h"

namespace bitlens {

/// Multi-head attention, with grouped queries, norms on the heads, RoPE, sinks and a gate on the
/// output by choice.
struct AttentionBlock {
  static constexpr const BranchNames& kBranch = kMixerBranch;
  static constexpr HookFlag kSplitFlag{"use_split_qkv_input", &HookOptions::split_qkv_input};
  /// A copy of the residual for each head: for q, k and v together, and then for each of them.
  static constexpr HookPoint kHeadInputs[] = {
      {.name = "hook_attn_in", .needs = {"use_attn_in", &HookOptions::attn_in}},
      {.name = "hook_q_input", .needs = kSplitFlag},
      {.name = "hook_k_input", .needs = kSplitFlag},
      {.name = "hook_v_input", .needs = kSplitFlag}};
  static constexpr HookPoint kQ{"attn.hook_q"};
  static constexpr HookPoint kK{"attn.hook_k"};
  static constexpr HookPoint kV{"attn.hook_v"};
  static constexpr NormPoints kQNorm{{"attn.q_norm.hook_scale", true},
                                     {"attn.q_norm.hook_normalized", true}};
  static constexpr NormPoints kKNorm{{"attn.k_norm.hook_scale", true},
                                     {"attn.k_norm.hook_normalized", true}};
  static constexpr HookPoint kRotatedQ{"attn.hook_rot_q"};
  static constexpr HookPoint kRotatedK{"attn.hook_rot_k"};
  static constexpr AttentionPoints kWeights{{"attn.hook_attn_scores"}, {"attn.hook_pattern"}};
  static constexpr HookPoint kZ{"attn.hook_z"};
  static constexpr HookPoint kGate{"attn.hook_gate"};
  static constexpr HookPoint kGatedZ{"attn.hook_gated_z"};
  static constexpr HookPoint kResult{.name = "attn.hook_result",
                                     .needs = {"use_attn_result", &HookOptions::attn_result}};

  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  float scale = 1;
  float cap = 0;       ///< Scores become cap · tanh(score / cap). 0: they stay.
  int64_t window = 0;  ///< A token sees so many keys up to and with its own. 0: all.
  LinearSpec q;
  std::optional<LinearSpec> k;  ///< Absent: the keys and values are those of `source_layer`.
  std::optional<LinearSpec> v;  ///< Absent: the values are k's output too.
  LinearSpec o;
  int64_t source_layer = 0;
  std::optional<NormSpec> q_norm;
  std::optional<NormSpec> k_norm;
  std::optional<NormSpec> v_norm;
  std::optional<RopeSpec> rope;
  /// The query at position p is multiplied by 1 + query_growth · ln(1 + ⌊p / growth_period⌋).
  float query_growth = 0;
  int64_t growth_period = 1;
  std::optional<ArraySpec> sinks;  ///< A score for each head that joins its softmax.
  std::optional<LinearSpec> gate;  ///< The heads' outputs are multiplied by its sigmoid.
  bool is_always_causal = false;   ///< Even within a picture that other layers see both ways.

  Value run(Ops& ops, const BlockInput& input) const {
    auto [queries, keys, values] = project_heads(ops, input);
    ops.hook(kQ, queries);
    if (k) {
      ops.hook(kK, keys);
      ops.hook(kV, values);
    }
    if (q_norm) queries = ops.normalize(std::move(queries), *q_norm, kQNorm);
    if (k_norm) keys = ops.normalize(std::move(keys), *k_norm, kKNorm);
    if (v_norm) values = ops.normalize(std::move(values), *v_norm);
    if (rope) {
      queries = ops.rotate(std::move(queries), *rope);
      ops.hook(kRotatedQ, queries);
    }
    if (rope && k) {
      keys = ops.rotate(std::move(keys), *rope);
      ops.hook(kRotatedK, keys);
    }
    if (query_growth != 0) {
      const Value factors = ops.of_positions([&](int64_t position) {
        const int64_t periods = position / growth_period;
        return 1 + query_growth * std::log1p(static_cast<float>(periods));
      });
      queries = ops.scale_tokens(std::move(queries), factors);
    }
    Value z = ops.attend(queries, keys, values,
                         {scale, cap, window, pointer_to(sinks), is_always_causal}, kWeights);
    z = ops.silence_heads(std::move(z));
    ops.hook(kZ, z);
    if (gate) {
      auto [logits] = ops.project(input.normalized, {{*gate, Precision::activation, head_width}});
      ops.hook(kGate, logits);
      z = ops.activate(Nonlinearity::sigmoid, std::move(logits), z);
      ops.hook(kGatedZ, z);
    }
    return ops.merge_heads(z, o, kResult);
  }

  /// Queries, keys and values. They share one input, but for those that hooks give their own.
  std::array<Value, 3> project_heads(Ops& ops, const BlockInput& input) const {
    const HookOptions& options = ops.options();
    const auto copies_at = [&](const HookPoint& point, const Value& source, int64_t count) {
      Value copies = ops.repeat_heads(source, count, Precision::f32);
      ops.hook(point, copies);
      return copies;
    };
    const auto normalized = [&](const Value& x) {
      return input.norm != nullptr ? ops.normalize(x, *input.norm, kBranch.norm_points) : x;
    };
    const bool is_norm_hooked = ops.is_any_hooked(kBranch.norm_points);
    const bool splits_all = options.split_qkv_input && is_norm_hooked;
    const bool has_attn_in =
        options.attn_in && (ops.is_hooked(kHeadInputs[0]) || (is_norm_hooked && !splits_all));
    const Value source =
        has_attn_in ? copies_at(kHeadInputs[0], input.residual, heads) : input.residual;

    const int64_t key_heads = options.ungroup_queries ? heads : kv_heads;
    if (key_heads > kv_heads && k_norm && k_norm->width > head_width)
      fail("this model's grouped queries cannot be ungrouped, as one norm spans all its keys");
    const LinearSpec* matrices[] = {&q, pointer_to(k), v ? &*v : pointer_to(k)};
    std::array<Value, 3> results;
    std::vector<Target> together;
    for (size_t role = 0; role < results.size() && matrices[role] != nullptr; ++role) {
      const Target target(*matrices[role], Precision::activation, head_width);
      if (splits_all || ops.is_hooked(kHeadInputs[1 + role])) {
        const Value own = copies_at(kHeadInputs[1 + role], source, role == 0 ? heads : key_heads);
        ops.project_all(normalized(own), {&target, 1}, {&results[role], 1});
      } else if (together.empty() || together.back().linear != target.linear) {
        together.push_back(target);
      }
    }
    if (together.empty()) return results;

    std::array<Value, 3> products;
    ops.project_all(has_attn_in ? normalized(source) : input.normalized, together, products);
    for (size_t role = 0; role < results.size() && matrices[role] != nullptr; ++role) {
      if (results[role]) continue;
      results[role] =
          products[std::ranges::find(together, matrices[role], &Target::linear) - together.begin()];
      if (role > 0 && results[role].heads < key_heads)
        results[role] = ops.repeat_heads(results[role], key_heads, Precision::activation);
    }
    return results;
  }

  std::span<const HookPoint> head_inputs() const { return std::span(kHeadInputs).first(k ? 4 : 2); }

  void walk(Walk& walk) const {
    walk.stage("q, k and v");
    walk.projection(
        {{"attn.q", "q", &q}, {"attn.k", "k", pointer_to(k)}, {"attn.v", "v", pointer_to(v)}});
    if (k && !v) walk.alias("attn.v", *k);
    walk.points({kQ});
    walk.projection_output("attn.q", kQ);
    if (k) {
      walk.points({kK, kV});
      walk.projection_output("attn.k", kK);
      walk.projection_output("attn.v", kV);
    }
    walk.norm("attn.q_norm", q_norm, kQNorm);
    walk.norm("attn.k_norm", k_norm, kKNorm);
    walk.norm("attn.v_norm", v_norm);
    if (rope) {
      walk.rope(*rope);
      walk.points({kRotatedQ, k ? kRotatedK : HookPoint{}});
    }

    walk.kv_cache(
        {heads, kv_heads, head_width, window, k ? std::nullopt : std::optional(source_layer)});
    walk.layer().traits.attention_scale = scale;
    walk.layer().traits.attention_cap = cap;
    walk.layer().traits.passes_value_bias = !sinks && !gate;
    if (sinks) walk.array(*sinks);
    walk.points({kWeights.scores, kWeights.pattern, kZ});

    walk.stage("attention output");
    walk.projection({{"attn.gate", "attn_gate", pointer_to(gate)}});
    if (gate) walk.points({kGate, kGatedZ});
    walk.points({kResult});
    walk.projection({{"attn.o", "o", &o}});
    walk.projection_input(gate ? kGatedZ : kZ);
    walk.projection_output("attn.o", kBranch.output);
  }
};

}  // namespace bitlens
