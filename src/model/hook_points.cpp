#include "model/hook_points.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text/nearest.h"

namespace bitlens {
namespace {

struct LayerPoint {
  Point point;
  std::string_view name;
  bool exists = true;
};

std::vector<LayerPoint> points_of(const LayerSpec& layer) {
  const bool attends = layer.attention.has_value();
  const bool has_keys = attends && layer.attention->k;
  const bool rotates = attends && layer.attention->rope;
  const bool has_q_norm = attends && layer.attention->q_norm;
  const bool has_k_norm = has_keys && layer.attention->k_norm;
  const bool has_mamba = layer.mamba.has_value();
  const bool has_ln1_post = layer.attention_post_norm.has_value();
  const bool has_ln2 = layer.mlp_norm.has_value();
  const bool has_experts = layer.experts.has_value();
  const bool has_mlp = layer.mlp.has_value();
  const bool has_ln2_post = layer.mlp_post_norm.has_value();
  return {
      {Point::resid_pre, "hook_resid_pre"},
      {Point::attn_in, "hook_attn_in", attends},
      {Point::q_input, "hook_q_input", attends},
      {Point::k_input, "hook_k_input", has_keys},
      {Point::v_input, "hook_v_input", has_keys},
      {Point::ln1_scale, "ln1.hook_scale"},
      {Point::ln1_normalized, "ln1.hook_normalized"},
      {Point::q, "attn.hook_q", attends},
      {Point::k, "attn.hook_k", has_keys},
      {Point::v, "attn.hook_v", has_keys},
      {Point::q_norm_scale, "attn.q_norm.hook_scale", has_q_norm},
      {Point::q_norm_normalized, "attn.q_norm.hook_normalized", has_q_norm},
      {Point::k_norm_scale, "attn.k_norm.hook_scale", has_k_norm},
      {Point::k_norm_normalized, "attn.k_norm.hook_normalized", has_k_norm},
      {Point::rot_q, "attn.hook_rot_q", rotates},
      {Point::rot_k, "attn.hook_rot_k", rotates && has_keys},
      {Point::attn_scores, "attn.hook_attn_scores", attends},
      {Point::pattern, "attn.hook_pattern", attends},
      {Point::z, "attn.hook_z", attends},
      {Point::result, "attn.hook_result", attends},
      {Point::mamba_x, "mamba.hook_x", has_mamba},
      {Point::mamba_step, "mamba.hook_step", has_mamba},
      {Point::mamba_y, "mamba.hook_y", has_mamba},
      {Point::mamba_out, "mamba.hook_out", has_mamba},
      {Point::ln1_post_scale, "ln1_post.hook_scale", has_ln1_post},
      {Point::ln1_post_normalized, "ln1_post.hook_normalized", has_ln1_post},
      {Point::attn_out, "hook_attn_out"},
      {Point::resid_mid, "hook_resid_mid", !layer.is_parallel},
      {Point::mlp_in, "hook_mlp_in"},
      {Point::ln2_scale, "ln2.hook_scale", has_ln2},
      {Point::ln2_normalized, "ln2.hook_normalized", has_ln2},
      {Point::router_logits, "mlp.hook_router_logits", has_experts},
      {Point::expert_weights, "mlp.hook_expert_weights", has_experts},
      {Point::expert_indices, "mlp.hook_expert_indices", has_experts},
      {Point::expert_gate, "hook_gate", has_experts},
      {Point::expert_pre, "hook_pre", has_experts},
      {Point::expert_post, "hook_post", has_experts},
      {Point::mlp_pre, "mlp.hook_pre", has_mlp},
      {Point::mlp_pre_linear, "mlp.hook_pre_linear", has_mlp && layer.mlp->gate},
      {Point::mlp_post, "mlp.hook_post", has_mlp},
      {Point::ln2_post_scale, "ln2_post.hook_scale", has_ln2_post},
      {Point::ln2_post_normalized, "ln2_post.hook_normalized", has_ln2_post},
      {Point::mlp_out, "hook_mlp_out"},
      {Point::layer_input_out, "hook_layer_input_out", layer.own_input.has_value()},
      {Point::resid_post, "hook_resid_post"},
  };
}

bool is_in_expert(Point point) {
  return point >= Point::expert_gate && point <= Point::expert_post;
}

/// TransformerLens's flag for an option that `point` needs and that is off. Empty: there is none.
std::string_view missing_flag(Point point, const HookOptions& options) {
  switch (point) {
    case Point::q_input:
    case Point::k_input:
    case Point::v_input: return options.split_qkv_input ? "" : "use_split_qkv_input";
    case Point::attn_in: return options.attn_in ? "" : "use_attn_in";
    case Point::result: return options.attn_result ? "" : "use_attn_result";
    case Point::mlp_in: return options.mlp_in ? "" : "use_hook_mlp_in";
    default: return "";
  }
}

}  // namespace

bool is_flat(Point point) {
  return (point >= Point::q_norm_scale && point <= Point::k_norm_normalized) ||
         (point >= Point::router_logits && point <= Point::expert_post);
}

SiteIndex::SiteIndex(const ModelSpec& spec) : family_(spec.family) {
  add({kNoLayer, Point::embed}, "hook_embed");
  if (spec.positions) add({kNoLayer, Point::pos_embed}, "hook_pos_embed");
  for (int64_t layer = 0; layer < std::ssize(spec.layers); ++layer) {
    for (const auto& [point, name, exists] : points_of(spec.layers[layer])) {
      if (!exists) continue;
      if (!is_in_expert(point)) {
        add({layer, point}, fmt::format("blocks.{}.{}", layer, name));
        continue;
      }
      for (int64_t expert = 0; expert < std::ssize(spec.layers[layer].experts->experts); ++expert)
        add({layer, point, expert},
            fmt::format("blocks.{}.mlp.experts.{}.{}", layer, expert, name));
    }
  }
  add({kNoLayer, Point::ln_final_scale}, "ln_final.hook_scale");
  add({kNoLayer, Point::ln_final_normalized}, "ln_final.hook_normalized");
  add({kNoLayer, Point::unembed_in}, "unembed.hook_in");
  add({kNoLayer, Point::unembed}, "unembed.hook_out");
}

void SiteIndex::add(Site site, std::string name) {
  sites_.emplace(name, site);
  names_.push_back(std::move(name));
}

std::vector<std::string> SiteIndex::names(const HookOptions& options) const {
  std::vector<std::string> usable;
  for (const std::string& name : names_) {
    if (missing_flag(sites_.at(name).point, options).empty()) usable.push_back(name);
  }
  return usable;
}

Site SiteIndex::find(std::string_view name, const HookOptions& options) const {
  const auto found = sites_.find(std::string(name));
  if (found == sites_.end()) {
    fail("this {} model has no activation named \"{}\"; the nearest are {}", family_, name,
         fmt::join(nearest_names(name, names_), ", "));
  }
  if (const auto flag = missing_flag(found->second.point, options); !flag.empty())
    fail("{} exists only with {} on", name, flag);
  return found->second;
}

}  // namespace bitlens
