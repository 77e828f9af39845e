#pragma once

#include <array>

#include "backends/backend.h"

namespace bitlens {

/// The buffers of a forward pass. Every layer reuses them, and one that no hook needs is never
/// allocated.
class Workspace {
 public:
  enum Buffer : uint8_t {
    residual,
    normalized,
    branch,  ///< What attention or the MLP adds to the residual.
    q,
    k,
    v,
    z,
    hidden,
    up,
    divisors,
    unscaled,  ///< A norm's output before its gain.
    scores,
    rotations,
    logits,
    kBuffers,
  };

  explicit Workspace(Backend& backend) : backend_(backend) {}

  /// A tensor in the given buffer, in place of whatever that held.
  Tensor take(Buffer buffer, DType dtype, int64_t rows, int64_t columns) {
    const size_t bytes = rows * columns * size_of(dtype);
    if (bytes > capacities_[buffer]) {
      memory_[buffer] = backend_.allocate(bytes);
      capacities_[buffer] = bytes;
    }
    return {memory_[buffer].get(), dtype, rows, columns};
  }

 private:
  Backend& backend_;
  std::array<Memory, kBuffers> memory_;
  std::array<size_t, kBuffers> capacities_{};
};

}  // namespace bitlens
