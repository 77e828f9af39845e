#pragma once

#include <filesystem>

#include "families/towers/vision_spec.h"

namespace bitlens {

/// The tower in a model's safetensors, or in `mmproj` if that is not empty. No weights are read.
/// Throws, saying why, if there is none.
TowerSource open_tower(const Checkpoint& model, const std::filesystem::path& mmproj);

/// Throws for an unknown kind of tower, an mmproj of another family, or a setting that it cannot
/// obey. A `most_tokens` of 0 leaves a picture as many as its model gives it.
VisionSpec describe_tower(TowerSource source, const ModelSpec& decoder, int64_t most_tokens);

}  // namespace bitlens
