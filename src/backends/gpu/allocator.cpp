#include "backends/gpu/allocator.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/os/fork.h"

namespace bitlens::gpu {
namespace {

std::byte* pointer_at(Address address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

struct Allocator::State {
  struct Region {
    std::shared_ptr<void> owner;
    size_t bytes;
  };

  void add_gap(Address start, size_t bytes) {
    if (bytes == 0) return;
    gaps[start] = bytes;
    gaps_by_size.emplace(bytes, start);
  }

  /// Returns its size.
  size_t remove_gap(Address start) {
    const size_t bytes = gaps.extract(start).mapped();
    gaps_by_size.erase({bytes, start});
    return bytes;
  }

  /// From the smallest gap that is large enough, or 0 if there is none.
  Address cut(size_t bytes) {
    const auto best = gaps_by_size.lower_bound({bytes, 0});
    if (best == gaps_by_size.end()) return 0;
    const Address start = best->second;
    add_gap(start + bytes, remove_gap(start) - bytes);
    return start;
  }

  /// Joins a block to the gaps beside it. Regions may be neighbours, and are never joined.
  void give_back(Address start, size_t bytes) {
    if (gaps.contains(start + bytes) && !regions.contains(start + bytes))
      bytes += remove_gap(start + bytes);
    const auto after = gaps.lower_bound(start);
    if (after != gaps.begin() && !regions.contains(start)) {
      const auto [before, size] = *std::prev(after);
      if (before + size == start) bytes += remove_gap(start = before);
    }
    add_gap(start, bytes);
  }

  BriefMutex mutex;
  std::map<Address, Region> regions;
  std::map<Address, size_t> gaps;
  std::set<std::pair<size_t, Address>> gaps_by_size;
  std::vector<std::shared_ptr<void>> unused;  ///< Of blocks that had a buffer to themselves.
  std::atomic<uint64_t> live_bytes = 0;
};

Allocator::Allocator(Device& device) : device_(device), state_(std::make_shared<State>()) {}

uint64_t Allocator::live_bytes() const { return state_->live_bytes; }

Memory Allocator::allocate_buffer(size_t bytes) {
  const std::optional<Buffer> buffer = device_.allocate(bytes, false);
  if (!buffer) return nullptr;
  state_->live_bytes += bytes;
  const auto release = [weak = std::weak_ptr(state_), owner = buffer->owner, bytes](std::byte*) {
    if (const auto state = weak.lock()) {
      const std::lock_guard lock(state->mutex);
      state->unused.push_back(owner);
      state->live_bytes -= bytes;
    }
  };
  return {pointer_at(buffer->address), release};
}

Memory Allocator::allocate(size_t bytes) {
  // Small regions empty sooner. They grow with the model, so that their number stays in the
  // hundreds.
  const size_t region_bytes = round_up(
      std::clamp<int64_t>(static_cast<int64_t>(live_bytes() / 256), 256 << 10, 128 << 20), 256);
  if (bytes > region_bytes / 4) return allocate_buffer(bytes);
  std::unique_lock lock(state_->mutex);
  Address start = state_->cut(bytes);
  lock.unlock();
  if (start == 0) {
    const std::optional<Buffer> region = device_.allocate(region_bytes, false);
    if (!region) return allocate_buffer(bytes);
    start = region->address;
    lock.lock();
    state_->regions[start] = {region->owner, region_bytes};
    state_->add_gap(start + bytes, region_bytes - bytes);
    lock.unlock();
  }
  state_->live_bytes += bytes;
  const auto release = [state = state_, start, bytes](std::byte*) {
    const std::lock_guard held(state->mutex);
    state->give_back(start, bytes);
    state->live_bytes -= bytes;
  };
  return {pointer_at(start), release};
}

std::vector<std::shared_ptr<void>> Allocator::take_unused(bool keeps_a_region) {
  const std::lock_guard lock(state_->mutex);
  std::erase_if(state_->regions, [&](const auto& entry) {
    const auto& [start, region] = entry;
    if (!state_->gaps_by_size.contains({region.bytes, start}) ||
        std::exchange(keeps_a_region, false))
      return false;
    state_->remove_gap(start);
    state_->unused.push_back(region.owner);
    return true;
  });
  return std::exchange(state_->unused, {});
}

}  // namespace bitlens::gpu
