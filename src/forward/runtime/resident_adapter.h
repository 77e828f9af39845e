#pragma once

#include <unordered_map>

#include "backends/backend.h"
#include "model/parts.h"

namespace bitlens {

/// An adapter's factors on a back end, by the matrix that each pair updates.
struct ResidentAdapter {
  /// Null if the matrix stays as it is.
  const Matrix* update_of(const LinearSpec& linear) const {
    const auto found = updates.find(&linear);
    return found != updates.end() ? found->second.get() : nullptr;
  }

  std::shared_ptr<Backend> backend;  ///< It must outlive the factors.
  std::unordered_map<const LinearSpec*, std::unique_ptr<Matrix>> updates;
};

}  // namespace bitlens
