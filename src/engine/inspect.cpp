#include "bitlens/inspect.h"

#include <algorithm>

#include "engine/tensor_list.h"
#include "families/registry.h"
#include "model/binding.h"

namespace bitlens {

CheckpointInfo inspect(const std::filesystem::path& model) {
  const Checkpoint checkpoint = open_checkpoint(model);
  CheckpointInfo info{.format = checkpoint.format, .tensors = list_tensors(checkpoint)};
  if (!checkpoint.not_a_model.empty() && !info.tensors.empty()) return info;

  const ModelSpec spec = describe_model(checkpoint);
  const StoredWeights weights = bind_weights(spec, checkpoint);
  info.shape = shape_of(spec);
  info.dtype = inferred_dtype(spec, weights);
  info.layers.resize(spec.layer_count());
  for (const ProjectionSpec& projection : take_inventory(spec).projections) {
    if (!projection.layer) continue;
    std::vector<PlaneInfo>& planes = info.layers[*projection.layer];
    for (const RoleSpec& plane : projection.planes) {
      const PlaneInfo found{std::string(plane.role),
                            weights.linears.at(plane.linear).weight->encoding()};
      if (std::ranges::count(planes, found) == 0) planes.push_back(found);
    }
  }
  return info;
}

}  // namespace bitlens
