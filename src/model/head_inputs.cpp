// The projection to q, k and v, from one input or from each head's own.

#include "model/blocks.h"

namespace bitlens {
namespace {

/// One of q, k and v.
struct HeadRole {
  Point input_point;
  const LinearSpec* linear;
  Tensor output;
};

class HeadProjector {
 public:
  HeadProjector(Pass& pass, const LayerSpec& layer, const Tensor& unnormalized)
      : pass_(pass), layer_(layer), spec_(*layer.attention), source_{unnormalized} {}

  void project(const std::vector<HeadRole>& roles, const Input& input) {
    const HookOptions& options = pass_.options;
    const bool splits_all = options.split_qkv_input && pass_.hooked(kLn1);
    const bool has_attn_in =
        options.attn_in && (pass_.hooked(Point::attn_in) || (pass_.hooked(kLn1) && !splits_all));
    if (has_attn_in) source_ = offer_copies(Point::attn_in, spec_.heads, 0);

    std::vector<HeadRole> together;
    for (const HeadRole& role : roles) {
      if (!splits_all && !pass_.hooked(role.input_point)) {
        together.push_back(role);
        continue;
      }
      const int64_t heads = role.output.columns / spec_.head_width;
      project_each(offer_copies(role.input_point, heads, 1), heads, {role});
    }
    if (together.empty()) return;
    if (has_attn_in) return project_each(source_, spec_.heads, together);
    project_shared(input, together);
  }

 private:
  /// `[tokens · heads, width]`, as the hooks of `point` leave it.
  SharedTensor offer_copies(Point point, int64_t heads, size_t part) {
    const int64_t width = source_.tensor.columns;
    SharedTensor copies =
        pass_.shareable(Workspace::head_inputs, pass_.residual.rows * heads, width, part);
    pass_.backend.repeat_rows(source_.tensor, copies.tensor);
    pass_.offer(point, copies, {heads, width});
    return copies;
  }

  void project_each(const SharedTensor& copies, int64_t heads, const std::vector<HeadRole>& roles) {
    std::vector<Plane> planes;
    planes.reserve(roles.size());
    for (const HeadRole& role : roles) planes.push_back(pass_.plane(*role.linear, role.output));
    pass_.project(pass_.normalize({copies.tensor, nullptr, heads}, layer_.attention_norm, kLn1),
                  planes);
  }

  /// A matrix is multiplied once, even if its heads are ungrouped or it serves as both k and v.
  void project_shared(const Input& input, const std::vector<HeadRole>& roles) {
    std::vector<Plane> planes;
    std::vector<std::pair<Tensor, Tensor>> copies;
    for (const HeadRole& role : roles) {
      const LinearSpec& linear = *role.linear;
      if (planes.empty() || planes.back().weights != &pass_.weights.matrix(linear)) {
        const bool is_ungrouped = role.output.columns > linear.rows;
        planes.push_back(pass_.plane(
            linear, is_ungrouped ? pass_.activations(Workspace::grouped, linear.rows, copies.size())
                                 : role.output));
      }
      if (planes.back().output.data != role.output.data)
        copies.emplace_back(planes.back().output, role.output);
    }
    pass_.project(input, planes);
    for (const auto& [from, to] : copies) {
      pass_.backend.repeat_rows(from.with_columns(spec_.head_width),
                                to.with_columns(spec_.head_width));
    }
  }

  Pass& pass_;
  const LayerSpec& layer_;
  const AttentionSpec& spec_;
  SharedTensor source_;  ///< The residual, or its copies as hook_attn_in left them.
};

}  // namespace

NormPoints shared_ln1(const Pass& pass, const LayerSpec& layer) {
  const bool is_split = layer.attention && (pass.options.split_qkv_input || pass.options.attn_in);
  return is_split ? NormPoints{} : kLn1;
}

Heads project_heads(Pass& pass, const LayerSpec& layer, const Input& input,
                    const Tensor& unnormalized) {
  const AttentionSpec& spec = *layer.attention;
  Heads heads{pass.activations(Workspace::q, spec.q.rows)};
  std::vector<HeadRole> roles = {{Point::q_input, &spec.q, heads.q}};
  if (spec.k) {
    const int64_t columns = pass.options.ungroup_queries ? spec.q.rows : spec.k->rows;
    heads.k = pass.activations(Workspace::k, columns);
    heads.v = pass.activations(Workspace::v, columns);
    roles.push_back({Point::k_input, &*spec.k, heads.k});
    roles.push_back({Point::v_input, spec.v ? &*spec.v : &*spec.k, heads.v});
  }
  HeadProjector(pass, layer, unnormalized).project(roles, input);
  return heads;
}

}  // namespace bitlens
