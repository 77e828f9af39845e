#pragma once

#include <cstddef>
#include <memory>

namespace bitlens {

/// Shared ownership of a block of memory, on the host or on a device.
using Memory = std::shared_ptr<std::byte>;

/// Zeroed, page-aligned host memory. A page takes up physical memory only once it is written.
Memory allocate_pages(size_t bytes);

/// Host memory on a cache-line boundary, which holds anything at first.
Memory allocate_block(size_t bytes);

/// Hands out long-lived blocks from large regions, so that small blocks share huge pages too.
class Arena {
 public:
  /// Zeroed memory on a cache-line boundary. It outlives the arena if need be.
  Memory allocate(size_t bytes);

 private:
  Memory region_;
  size_t capacity_ = 0;
  size_t used_ = 0;
};

}  // namespace bitlens
