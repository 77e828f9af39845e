#pragma once

#include <map>

#include "backends/tensors.h"
#include "bitlens/steering.h"

namespace bitlens {

/// Steering vectors on a back end.
class ResidentSteering {
 public:
  ResidentSteering() = default;

  ResidentSteering(const Steering& steering, Backend& backend)
      : silenced_heads(steering.silenced_heads) {
    for (const auto& [place, direction] : steering.directions)
      directions_.try_emplace(place, backend, direction);
  }

  /// f32 `[1, width]`, or null if nothing is added after so many layers.
  const Tensor* after(int64_t layers) const {
    const auto found = directions_.find(layers);
    return found != directions_.end() ? &found->second : nullptr;
  }

  std::set<std::pair<int64_t, int64_t>> silenced_heads;  ///< See Steering.

 private:
  std::map<int64_t, DeviceTensor> directions_;
};

}  // namespace bitlens
