#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitlens/hooks.h"
#include "model/spec.h"

namespace bitlens {

/// The activations that the decoder offers to hooks.
enum class Point : uint8_t {
  embed,
  pos_embed,
  resid_pre,
  ln1_scale,
  ln1_normalized,
  q,
  k,
  v,
  rot_q,
  rot_k,
  attn_scores,
  pattern,
  z,
  mamba_x,
  mamba_step,
  mamba_y,
  attn_out,
  resid_mid,
  ln2_scale,
  ln2_normalized,
  router_logits,
  expert_indices,
  mlp_pre,
  mlp_pre_linear,
  mlp_post,
  mlp_out,
  layer_input_out,
  resid_post,
  ln_final_scale,
  ln_final_normalized,
  unembed,
};

constexpr int64_t kNoLayer = -1;

/// A point in one layer, or outside the layers.
struct Site {
  int64_t layer;
  Point point;

  bool operator<(const Site& other) const {
    return layer != other.layer ? layer < other.layer : point < other.point;
  }
};

/// TransformerLens's name, such as "blocks.3.attn.hook_z".
std::string site_name(Site site);

/// The sites that a model has, in the order of a pass.
std::vector<Site> list_sites(const ModelSpec& spec);

/// Throws if the model has no site of that name.
Site find_site(const ModelSpec& spec, std::string_view name);

using Hooks = std::multimap<Site, Hook>;

}  // namespace bitlens
