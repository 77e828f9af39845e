#pragma once

#include <map>

#include "backends/tensors.h"
#include "bitlens/steering.h"

namespace bitlens {

/// Steering vectors on a back end.
class ResidentSteering {
 public:
  ResidentSteering() = default;

  ResidentSteering(const Steering& steering, Backend& backend) {
    for (const auto& [place, direction] : steering.directions)
      directions_.try_emplace(place, backend, direction);
  }

  /// f32 `[1, width]`, or null if nothing is added after so many layers.
  const Tensor* after(int64_t layers) const {
    const auto found = directions_.find(layers);
    return found != directions_.end() ? &found->second : nullptr;
  }

 private:
  std::map<int64_t, DeviceTensor> directions_;
};

}  // namespace bitlens
