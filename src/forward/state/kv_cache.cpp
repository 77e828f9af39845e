#include "forward/state/kv_cache.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace bitlens {
namespace {

KvStore with_capacity(KvStore store, int64_t capacity) {
  store.capacity = capacity;
  return store;
}

}  // namespace

KvCache::KvCache(Backend& backend, const KvStore& shape, int64_t window)
    : backend_(&backend),
      store_(with_capacity(shape, 0)),
      full_capacity_(shape.capacity),
      window_(window) {
  store_.data = nullptr;
}

KvCache KvCache::blank() const {
  return {*backend_, with_capacity(store_, full_capacity_), window_};
}

KvStore KvCache::grown(int64_t length) const {
  constexpr uint64_t kLeastGrowth = 64;
  const uint64_t step = std::max(kLeastGrowth, std::bit_floor<uint64_t>(length) / 4);
  return with_capacity(store_, std::clamp(round_up(length, step), store_.capacity, full_capacity_));
}

void KvCache::reserve(int64_t length) {
  KvStore larger = grown(length);
  if (larger.capacity == store_.capacity) return;
  Memory memory = backend_->allocate(backend_->cache_bytes(larger));
  larger.data = memory.get();
  if (memory_) copy_start(store_, larger, store_.capacity);
  store_ = larger;
  memory_ = std::move(memory);
}

void KvCache::copy_start(const KvStore& from, const KvStore& to, int64_t positions) {
  // A copy from f32 to f32 keeps every bit, whatever the bytes stand for.
  const size_t bytes = backend_->cache_bytes(with_capacity(from, positions));
  const auto words = static_cast<int64_t>(bytes / sizeof(float));
  backend_->copy({from.data, DType::f32, 1, words}, {to.data, DType::f32, 1, words});
}

bool KvCache::can_resume(int64_t position, int64_t reach) const {
  return !has_window() || std::max<int64_t>(position + 1 - window_, 0) >= reach - full_capacity_;
}

void KvCache::copy_from(const KvCache& other, int64_t position, int64_t reach) {
  const bool has_wrapped = reach > full_capacity_;
  const int64_t positions = has_wrapped ? full_capacity_ : position;
  reserve(positions);
  copy_start(other.store_, store_, positions);
}

uint64_t KvCache::filled_bytes(int64_t length) const {
  return backend_->cache_bytes(with_capacity(store_, std::min(length, full_capacity_)));
}

}  // namespace bitlens
