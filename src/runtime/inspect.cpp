#include "bitlens/inspect.h"

#include "families/registry.h"
#include "model/binding.h"

namespace bitlens {

CheckpointInfo inspect(const std::filesystem::path& model) {
  const Checkpoint checkpoint = open_checkpoint(model);
  const ModelSpec spec = describe_model(checkpoint);
  const StoredWeights weights = bind_weights(spec, checkpoint);

  CheckpointInfo info{checkpoint.format, shape_of(spec), inferred_dtype(spec, weights)};
  for (const auto& [name, tensor] : checkpoint.tensors) {
    info.tensors.push_back({tensor.name, tensor.shape, tensor.encoding, tensor.bytes});
  }
  info.layers.resize(spec.layers.size());
  for (const ProjectionSpec& projection : list_projections(spec)) {
    if (!projection.layer) continue;
    for (const RoleSpec& plane : projection.planes) {
      const std::string& encoding = weights.linears.at(plane.linear).weight->encoding();
      info.layers[*projection.layer].push_back({std::string(plane.role), encoding});
    }
  }
  return info;
}

}  // namespace bitlens
