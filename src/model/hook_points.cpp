#include "model/hook_points.h"

#include "base/error.h"

namespace bitlens {
namespace {

std::string_view point_name(Point point) {
  switch (point) {
    case Point::embed: return "hook_embed";
    case Point::pos_embed: return "hook_pos_embed";
    case Point::resid_pre: return "hook_resid_pre";
    case Point::ln1_scale: return "ln1.hook_scale";
    case Point::ln1_normalized: return "ln1.hook_normalized";
    case Point::q: return "attn.hook_q";
    case Point::k: return "attn.hook_k";
    case Point::v: return "attn.hook_v";
    case Point::rot_q: return "attn.hook_rot_q";
    case Point::rot_k: return "attn.hook_rot_k";
    case Point::attn_scores: return "attn.hook_attn_scores";
    case Point::pattern: return "attn.hook_pattern";
    case Point::z: return "attn.hook_z";
    case Point::mamba_x: return "mamba.hook_x";
    case Point::mamba_step: return "mamba.hook_step";
    case Point::mamba_y: return "mamba.hook_y";
    case Point::attn_out: return "hook_attn_out";
    case Point::resid_mid: return "hook_resid_mid";
    case Point::ln2_scale: return "ln2.hook_scale";
    case Point::ln2_normalized: return "ln2.hook_normalized";
    case Point::router_logits: return "mlp.hook_router_logits";
    case Point::expert_indices: return "mlp.hook_expert_indices";
    case Point::mlp_pre: return "mlp.hook_pre";
    case Point::mlp_pre_linear: return "mlp.hook_pre_linear";
    case Point::mlp_post: return "mlp.hook_post";
    case Point::mlp_out: return "hook_mlp_out";
    case Point::layer_input_out: return "hook_layer_input_out";
    case Point::resid_post: return "hook_resid_post";
    case Point::ln_final_scale: return "ln_final.hook_scale";
    case Point::ln_final_normalized: return "ln_final.hook_normalized";
    case Point::unembed: break;
  }
  return "unembed.hook_out";
}

bool has_point(const LayerSpec& layer, Point point) {
  switch (point) {
    case Point::q:
    case Point::attn_scores:
    case Point::pattern:
    case Point::z: return layer.attention.has_value();
    case Point::k:
    case Point::v: return layer.attention && layer.attention->k;
    case Point::rot_q: return layer.attention && layer.attention->rope;
    case Point::rot_k: return has_point(layer, Point::rot_q) && has_point(layer, Point::k);
    case Point::mamba_x:
    case Point::mamba_step:
    case Point::mamba_y: return layer.mamba.has_value();
    case Point::resid_mid: return !layer.is_parallel;
    case Point::ln2_scale:
    case Point::ln2_normalized: return layer.mlp_norm.has_value();
    case Point::router_logits:
    case Point::expert_indices: return layer.experts.has_value();
    case Point::mlp_pre:
    case Point::mlp_post: return layer.mlp.has_value();
    case Point::mlp_pre_linear: return layer.mlp && layer.mlp->gate;
    case Point::layer_input_out: return layer.own_input.has_value();
    default: return true;
  }
}

}  // namespace

std::string site_name(Site site) {
  if (site.layer == kNoLayer) return std::string(point_name(site.point));
  return fmt::format("blocks.{}.{}", site.layer, point_name(site.point));
}

std::vector<Site> list_sites(const ModelSpec& spec) {
  std::vector<Site> sites = {{kNoLayer, Point::embed}};
  if (spec.positions) sites.push_back({kNoLayer, Point::pos_embed});
  for (int64_t layer = 0; layer < std::ssize(spec.layers); ++layer) {
    for (int i = static_cast<int>(Point::resid_pre); i <= static_cast<int>(Point::resid_post);
         ++i) {
      const auto point = static_cast<Point>(i);
      if (has_point(spec.layers[layer], point)) sites.push_back({layer, point});
    }
  }
  for (const Point point : {Point::ln_final_scale, Point::ln_final_normalized, Point::unembed}) {
    sites.push_back({kNoLayer, point});
  }
  return sites;
}

Site find_site(const ModelSpec& spec, std::string_view name) {
  for (const Site site : list_sites(spec)) {
    if (site_name(site) == name) return site;
  }
  fail("this {} model has no activation named \"{}\"", spec.family, name);
}

}  // namespace bitlens
