#pragma once

#include <map>

#include "backends/backend.h"
#include "base/os/room.h"

namespace bitlens {

/// The buffers of a forward pass. Every layer reuses them, and one that neither the model nor a
/// hook needs is never allocated.
class Workspace {
 public:
  enum Buffer : uint8_t {
    residual,
    layer_start,  ///< The residual as a parallel layer found it.
    layer_inputs,
    narrowed,  ///< The rows of the tokens that go on.
    masks,
    head_inputs,
    mlp_input,
    normalized,
    branch,  ///< What is added to the residual.
    q,
    k,
    v,
    grouped,  ///< Keys and values before they are ungrouped.
    z,
    result,
    hidden,
    up,
    selection,  ///< What picks: router logits, or Mamba's step, B and C.
    divisors,
    unscaled,  ///< A norm's output before its gain.
    scores,
    rotations,
    logits,
  };

  explicit Workspace(Backend& backend) : backend_(backend) {}

  /// A tensor in the given buffer, in place of whatever that held. Each `part` is a buffer of its
  /// own.
  Tensor take(Buffer buffer, DType dtype, int64_t rows, int64_t columns, size_t part = 0) {
    const size_t bytes = rows * columns * size_of(dtype);
    Block& block = blocks_[{buffer, part}];
    if (bytes > block.capacity) {
      if (backend_.works_in_host_memory()) check_room_for_activations(bytes);
      block = {backend_.allocate(bytes), bytes};
    }
    return {block.memory.get(), dtype, rows, columns};
  }

 private:
  struct Block {
    Memory memory;
    size_t capacity = 0;
  };

  Backend& backend_;
  std::map<std::pair<Buffer, size_t>, Block> blocks_;
};

}  // namespace bitlens
