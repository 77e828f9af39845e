#pragma once

#include "forward/blocks/attention.h"

namespace bitlens {

/// Multi-head latent attention. Keys and values are products of one small latent, and are never
/// formed: the queries are taken into the latent's space, and the results out of it. So the cache
/// holds only the latent, and one rotated key that all heads share.
struct LatentAttentionBlock {
  static constexpr const BranchNames& kBranch = kMixerBranch;
  static constexpr HookPoint kQLatent{"attn.hook_q_latent"};
  static constexpr HookPoint kKvLatent{"attn.hook_kv_latent"};
  static constexpr HookPoint kMixedLatent{"attn.hook_z_latent"};

  int64_t heads = 0;
  float scale = 1;
  std::optional<LinearSpec> q_down;  ///< With `q_norm`: the queries have a latent too.
  std::optional<NormSpec> q_norm;
  LinearSpec q;         ///< Each head's part that is not rotated.
  LinearSpec rotary_q;  ///< Each head's part that is.
  LinearSpec kv_down;
  NormSpec kv_norm;
  LinearSpec rotary_k;
  RopeSpec rope;
  LinearSpec k_up;                  ///< `[heads · key width, latent]`
  bool is_k_up_transposed = false;  ///< It is `[heads · latent, key width]` instead.
  LinearSpec v_up;
  LinearSpec o;

  Value run(Ops& ops, const BlockInput& input) const {
    constexpr Precision kUsual = Precision::activation;
    const int64_t rank = kv_down.rows;
    auto [latent, turned_k] =
        ops.project(input.normalized, {{kv_down, kUsual, rank}, {rotary_k, kUsual, rotary_k.rows}});
    latent = ops.normalize(std::move(latent), kv_norm);
    ops.hook(kKvLatent, latent);
    turned_k = ops.rotate(std::move(turned_k), rope);
    ops.hook(AttentionBlock::kRotatedK, turned_k);

    Value source = input.normalized;
    if (q_down && q_norm) {
      source = ops.normalize(ops.project(source, *q_down), *q_norm);
      ops.hook(kQLatent, source);
    }
    auto [queries, turned_q] =
        ops.project(source, {{q, kUsual, q.rows / heads}, {rotary_q, kUsual, rotary_k.rows}});
    ops.hook(AttentionBlock::kQ, queries);
    turned_q = ops.rotate(std::move(turned_q), rope);
    ops.hook(AttentionBlock::kRotatedQ, turned_q);
    queries = is_k_up_transposed ? ops.project(queries, {{k_up, kUsual, rank}})[0]
                                 : ops.project_transposed(queries, k_up);

    Value mixed = ops.attend(ops.join(queries, turned_q), ops.join(latent, turned_k), {}, {scale},
                             AttentionBlock::kWeights);
    ops.hook(kMixedLatent, mixed);
    auto [z] = ops.project(mixed, {{v_up, kUsual, v_up.rows / heads}});
    z = ops.silence_heads(std::move(z));
    ops.hook(AttentionBlock::kZ, z);
    return ops.merge_heads(z, o, AttentionBlock::kResult);
  }

  void walk(Walk& walk) const {
    walk.stage("q, k and v");
    walk.projection({{"attn.kv_down", "kv_down", &kv_down}, {"attn.rot_k", "rot_k", &rotary_k}});
    walk.norm("attn.kv_norm", kv_norm);
    walk.projection({{"attn.q_down", "q_down", pointer_to(q_down)}});
    walk.norm("attn.q_down_norm", q_norm);
    walk.projection({{"attn.q", "q", &q}, {"attn.rot_q", "rot_q", &rotary_q}});
    walk.projection({{"attn.k_up", "k", &k_up}});
    walk.rope(rope);
    walk.points({kKvLatent, AttentionBlock::kRotatedK, q_down ? kQLatent : HookPoint{},
                 AttentionBlock::kQ, AttentionBlock::kRotatedQ});
    walk.projection_output("attn.kv_down", kKvLatent);
    walk.projection_output("attn.q", AttentionBlock::kQ);

    walk.kv_cache({heads, 1, kv_down.rows + rotary_k.rows, 0, std::nullopt, kv_down.rows});
    walk.layer().head_width = v_up.rows / heads;
    walk.layer().traits.attention_scale = scale;
    walk.points({AttentionBlock::kWeights.scores, AttentionBlock::kWeights.pattern, kMixedLatent});

    walk.stage("attention output");
    walk.projection({{"attn.v_up", "v", &v_up}});
    walk.points({AttentionBlock::kZ, AttentionBlock::kResult});
    walk.projection_output("attn.v_up", AttentionBlock::kZ);
    walk.projection({{"attn.o", "o", &o}});
    walk.projection_input(AttentionBlock::kZ);
    walk.projection_output("attn.o", kBranch.output);
  }
};

}  // namespace bitlens
