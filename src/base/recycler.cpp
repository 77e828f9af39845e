#include "base/recycler.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/os/room.h"

namespace bitlens {
namespace {

/// Rounds up by at most a sixteenth, so that sequences of nearly one length share blocks.
size_t size_class(size_t bytes) {
  const size_t step = std::max<size_t>(64, std::bit_floor(bytes) / 16);
  return round_up(static_cast<int64_t>(bytes), static_cast<int64_t>(step));
}

}  // namespace

Memory Recycler::allocate(size_t bytes) {
  bytes = size_class(bytes);
  Memory block = reuse_or_make_room(bytes);
  if (!block) {
    check_room_for_activations(bytes);
    block = allocate_block(bytes);
  }
  {
    const std::lock_guard lock(mutex_);
    lent_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, lent_bytes_);
  }
  std::byte* start = block.get();
  return {start, [owner = weak_from_this(), block = std::move(block), bytes](std::byte*) mutable {
            if (const auto recycler = owner.lock()) recycler->take_back(bytes, std::move(block));
          }};
}

size_t Recycler::kept_bytes() {
  const std::lock_guard lock(mutex_);
  return kept_bytes_;
}

Memory Recycler::reuse_or_make_room(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (auto found = kept_.extract(bytes)) {
    kept_bytes_ -= bytes;
    return std::move(found.mapped());
  }
  while (!kept_.empty() && lent_bytes_ + kept_bytes_ + bytes > peak_bytes_)
    kept_bytes_ -= kept_.extract(std::prev(kept_.end())).key();
  return {};
}

void Recycler::take_back(size_t bytes, Memory block) {
  const std::lock_guard lock(mutex_);
  lent_bytes_ -= bytes;
  if (kept_bytes_ + bytes > most_kept_bytes_) return;
  kept_.emplace(bytes, std::move(block));
  kept_bytes_ += bytes;
}

}  // namespace bitlens
