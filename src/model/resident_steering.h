#pragma once

#include <map>

#include "backends/backend.h"
#include "bitlens/steering.h"

namespace bitlens {

/// Steering vectors on a back end.
class ResidentSteering {
 public:
  ResidentSteering() = default;

  ResidentSteering(const Steering& steering, Backend& backend) {
    for (const auto& [place, direction] : steering.directions) {
      const Memory& memory =
          memory_.emplace_back(backend.allocate(direction.size() * sizeof(float)));
      const Tensor tensor{memory.get(), DType::f32, 1, std::ssize(direction)};
      backend.write(direction.data(), tensor);
      directions_[place] = tensor;
    }
  }

  /// f32 `[1, width]`, or null if nothing is added after so many layers.
  const Tensor* after(int64_t layers) const {
    const auto found = directions_.find(layers);
    return found != directions_.end() ? &found->second : nullptr;
  }

 private:
  std::vector<Memory> memory_;
  std::map<int64_t, Tensor> directions_;
};

}  // namespace bitlens
