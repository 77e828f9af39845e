#include "model/inventory.h"

#include <algorithm>

namespace bitlens {
namespace {

class Lister {
 public:
  Inventory list(const ModelSpec& spec) {
    add_planes({{"embedding", &spec.embedding}}, 0);
    add_planes({{"head", pointer_to(spec.head)}});
    add_planes({{"positions", pointer_to(spec.positions)}}, 0);
    if (spec.layer_inputs) {
      add_planes({{"layer_embedding", &spec.layer_inputs->embedding}}, 0);
      add_planes({{"layer_projection", &spec.layer_inputs->projection}});
      add(spec.layer_inputs->norm);
    }
    for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
      layer_ = layer;
      add(spec.layers[layer]);
    }
    add(spec.final_norm);
    return std::move(found_);
  }

 private:
  /// Null planes are left out.
  void add_planes(std::vector<RoleSpec> planes, double share = 1) {
    std::erase_if(planes, [](const RoleSpec& plane) { return plane.linear == nullptr; });
    if (!planes.empty()) found_.projections.push_back({layer_, std::move(planes), share});
  }

  template <class Part>
  void add(const std::optional<Part>& part) {
    if (part) add(*part);
  }

  template <class... Parts>
  void add_each(const Parts&... parts) {
    (add(parts), ...);
  }

  void add(const NormSpec& norm) { found_.norms.push_back(&norm); }
  void add(const ArraySpec& array) { found_.arrays.push_back(&array); }

  void add(const LayerSpec& layer) {
    add_each(layer.attention_norm, layer.attention, layer.mamba, layer.attention_post_norm);
    add_each(layer.mlp_norm, layer.mlp, layer.experts, layer.mlp_post_norm);
    add_each(layer.own_input, layer.output_scale);
  }

  void add(const AttentionSpec& attention) {
    add_planes(
        {{"q", &attention.q}, {"k", pointer_to(attention.k)}, {"v", pointer_to(attention.v)}});
    add_planes({{"o", &attention.o}});
    add_each(attention.q_norm, attention.k_norm, attention.v_norm);
  }

  void add(const MambaSpec& mamba) {
    add_planes({{"mamba_x", &mamba.x}, {"mamba_gate", &mamba.gate}});
    add_planes(
        {{"mamba_step_down", &mamba.step_down}, {"mamba_b", &mamba.b}, {"mamba_c", &mamba.c}});
    add_planes({{"mamba_step_up", &mamba.step_up}});
    add_planes({{"mamba_out", &mamba.out}});
    add_each(mamba.convolution, mamba.step_norm, mamba.b_norm, mamba.c_norm, mamba.decay,
             mamba.skip);
  }

  void add(const MlpSpec& mlp) {
    add_planes({{"gate", pointer_to(mlp.gate)}, {"up", &mlp.up}});
    add_planes({{"down", &mlp.down}});
  }

  void add(const ExpertsSpec& mixture) {
    add_planes({{"router", &mixture.router}});
    const double share =
        static_cast<double>(mixture.active) / static_cast<double>(mixture.experts.size());
    for (const MlpSpec& expert : mixture.experts) {
      add_planes({{"expert_gate", pointer_to(expert.gate)}, {"expert_up", &expert.up}}, share);
      add_planes({{"expert_down", &expert.down}}, share);
    }
    add_each(mixture.scales, mixture.router_norm, mixture.input_norm, mixture.output_norm,
             mixture.dense_norm);
  }

  void add(const LayerInputSpec& input) {
    add_planes({{"input_gate", &input.gate}});
    add_planes({{"input_out", &input.down}});
    add(input.norm);
  }

  Inventory found_;
  std::optional<int64_t> layer_;
};

}  // namespace

Inventory take_inventory(const ModelSpec& spec) { return Lister().list(spec); }

ModelShape shape_of(const ModelSpec& spec) {
  const LayerSpec& first = spec.layers.front();
  ModelShape shape{.family = spec.family,
                   .layers = std::ssize(spec.layers),
                   .width = spec.width(),
                   .mlp_width = (first.mlp ? *first.mlp : first.experts->experts[0]).up.rows,
                   .vocabulary = spec.vocabulary(),
                   .trained_context = spec.trained_context};
  const auto attends = std::ranges::find_if(
      spec.layers, [](const LayerSpec& layer) { return layer.attention.has_value(); });
  if (attends != spec.layers.end()) {
    shape.heads = attends->attention->heads;
    shape.kv_heads = attends->attention->kv_heads;
    shape.head_width = attends->attention->head_width;
  }
  return shape;
}

}  // namespace bitlens
