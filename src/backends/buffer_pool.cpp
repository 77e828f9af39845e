#include "backends/buffer_pool.h"

#include "base/os/room.h"

namespace bitlens {

BufferPool::Loan BufferPool::take(DType dtype, int64_t rows, int64_t columns) {
  const size_t bytes = rows * columns * size_of(dtype);
  // The smallest free buffer that is large enough, or else the largest, which then grows.
  Buffer* best = nullptr;
  for (const std::unique_ptr<Buffer>& buffer : buffers_) {
    if (buffer->is_lent) continue;
    if (best == nullptr ||
        (best->capacity < bytes ? buffer->capacity > best->capacity
                                : buffer->capacity >= bytes && buffer->capacity < best->capacity)) {
      best = buffer.get();
    }
  }
  if (best == nullptr) best = buffers_.emplace_back(std::make_unique<Buffer>()).get();
  if (best->capacity < bytes) {
    if (backend_.works_in_host_memory()) check_room_for_activations(bytes);
    *best = {};
    *best = {backend_.allocate(bytes), bytes};
  }
  best->is_lent = true;
  return {{best->memory.get(), dtype, rows, columns}, {best, GiveBack()}};
}

}  // namespace bitlens
