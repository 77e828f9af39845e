#pragma once

#include <vector>

#include "backends/gpu/device.h"
#include "base/os/memory.h"

namespace bitlens::gpu {

/// Hands out a device's memory. A device allows only so many buffers, so small blocks are cut from
/// larger ones, which are called regions. A freed block can be handed out again at once, because
/// work runs in order.
class Allocator {
 public:
  explicit Allocator(Device& device);

  /// A multiple of 256 bytes, or null if there is no room. It may be released on any thread.
  Memory allocate(size_t bytes);

  /// The owners of buffers that no block uses, to be dropped once the work so far is done.
  std::vector<std::shared_ptr<void>> take_unused(bool keeps_a_region);

  /// Of the blocks that are in use.
  uint64_t live_bytes() const;

 private:
  struct State;

  Memory allocate_buffer(size_t bytes);

  Device& device_;
  std::shared_ptr<State> state_;  ///< Blocks share it, as they may outlive this.
};

}  // namespace bitlens::gpu
