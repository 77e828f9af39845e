#include "bitlens/inspect.h"

#include <algorithm>

#include "checkpoint/containers/gguf_file.h"
#include "checkpoint/safetensors/safetensors_checkpoint.h"
#include "engine/tensor_list.h"
#include "families/registry.h"
#include "model/binding.h"

namespace bitlens {

void check_family(const std::filesystem::path& description) {
  if (description.filename() == "config.json") {
    const Config config = flatten_config(read_json_object(description));
    if (config.is_text("model_type")) family_named(config.text("model_type"));
    return;
  }
  const Json keys = GgufFile::leading_metadata(description);
  const Json type = keys.value("general.architecture", Json());
  if (!type.is_string()) return;
  const auto& architecture = type.get_ref<const std::string&>();
  if (keys.contains(architecture + ".block_count") && find_gguf_family(architecture) == nullptr)
    family_named(architecture);
}

CheckpointInfo inspect(const std::filesystem::path& model) {
  const Checkpoint checkpoint = open_checkpoint(model);
  CheckpointInfo info{.format = checkpoint.format, .tensors = list_tensors(checkpoint)};
  if (!checkpoint.not_a_model.empty() && !info.tensors.empty()) return info;

  const ModelSpec spec = describe_model(checkpoint);
  const StoredWeights weights = bind_weights(spec, checkpoint);
  info.shape = shape_of(spec);
  info.is_encoder = spec.encoder.has_value();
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
