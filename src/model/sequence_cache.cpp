#include "model/sequence_cache.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace bitlens {
namespace {

KvStore empty_store(const AttentionSpec& attention, DType dtype, int64_t capacity) {
  return {nullptr, dtype, attention.kv_heads, attention.head_width, capacity};
}

}  // namespace

SequenceCache::SequenceCache(const ModelSpec& spec, Backend& backend, const Sizes& sizes)
    : spec_(spec),
      backend_(backend),
      store_of_layer_(spec.layers.size()),
      mamba_states_(spec.layers.size()) {
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    const LayerSpec& layer = spec.layers[index];
    if (layer.mamba) {
      mamba_states_[index] = {allocate_floats(layer.mamba->convolution),
                              allocate_floats(layer.mamba->decay)};
    } else if (layer.has_state()) {
      store_of_layer_[index] = add_store(*layer.attention, sizes);
    } else {
      store_of_layer_[index] = store_of_layer_[layer.attention->source_layer];
    }
  }
}

Tensor SequenceCache::allocate_floats(const ArraySpec& like) {
  const Memory& memory =
      memory_.emplace_back(backend_.allocate(like.depth * like.channels * sizeof(float)));
  return {memory.get(), DType::f32, like.depth, like.channels};
}

size_t SequenceCache::add_store(const AttentionSpec& attention, const Sizes& sizes) {
  // A step's first token still needs its window when the step's last one has been added.
  const int64_t window = attention.window > 0 ? attention.window : sizes.context;
  const int64_t capacity =
      std::min(sizes.context, window + std::min(sizes.batch_size, sizes.context));
  KvStore store = empty_store(attention, sizes.dtype, 0);
  if (sizes.ungroups_queries) store.heads = attention.heads;
  if (sizes.is_for_one_step && !spec_.shares_keys()) {
    const auto alike = std::ranges::find_if(stores_, [&](const OwnedStore& other) {
      return other.store.heads == store.heads && other.store.head_width == store.head_width &&
             other.full_capacity == capacity;
    });
    if (alike != stores_.end()) return alike - stores_.begin();
  }
  stores_.push_back({store, capacity});
  if (backend_.works_in_host_memory() && !sizes.grows) make_room(stores_.back(), capacity);
  return stores_.size() - 1;
}

KvStore SequenceCache::OwnedStore::grown(int64_t positions) const {
  constexpr uint64_t kLeastGrowth = 64;
  const uint64_t step = std::max(kLeastGrowth, std::bit_floor<uint64_t>(positions) / 4);
  KvStore larger = store;
  larger.capacity = std::clamp(round_up(positions, step), store.capacity, full_capacity);
  return larger;
}

void SequenceCache::make_room(OwnedStore& owned, int64_t positions) {
  KvStore grown = owned.grown(positions);
  if (grown.capacity == owned.store.capacity) return;
  Memory memory = backend_.allocate(backend_.cache_bytes(grown));
  grown.data = memory.get();
  if (owned.memory) copy_store(owned.store, grown, owned.store.capacity);
  owned = {grown, owned.full_capacity, std::move(memory)};
}

void SequenceCache::copy_store(const KvStore& from, const KvStore& to, int64_t positions) {
  KvStore start = from;
  start.capacity = positions;
  const auto words = static_cast<int64_t>(backend_.cache_bytes(start) / sizeof(float));
  backend_.copy({from.data, DType::f32, 1, words}, {to.data, DType::f32, 1, words});
}

void SequenceCache::copy_start(const SequenceCache& other, int64_t position) {
  for (size_t index = 0; index < stores_.size(); ++index) {
    const OwnedStore& source = other.stores_[index];
    const bool has_wrapped = other.reach_ > source.full_capacity;
    const int64_t positions = has_wrapped ? source.full_capacity : position;
    make_room(stores_[index], positions);
    copy_store(source.store, stores_[index].store, positions);
  }
  for (size_t layer = 0; layer < spec_.layers.size(); ++layer) {
    if (!spec_.layers[layer].mamba) continue;
    backend_.copy(other.mamba_states_[layer].history, mamba_states_[layer].history);
    backend_.copy(other.mamba_states_[layer].state, mamba_states_[layer].state);
  }
  reach_ = other.reach_;
  length_ = position;
  is_long_ = other.is_long_;
}

uint64_t SequenceCache::bytes(int64_t positions) const {
  uint64_t total = 0;
  for (const OwnedStore& owned : stores_) total += backend_.cache_bytes(owned.grown(positions));
  for (const MambaState& mamba : mamba_states_)
    total += (mamba.history.size() + mamba.state.size()) * sizeof(float);
  return total;
}

uint64_t SequenceCache::filled_bytes(int64_t length) const {
  uint64_t total = 0;
  for (const OwnedStore& owned : stores_) {
    KvStore start = owned.store;
    start.capacity = std::min(length, owned.full_capacity);
    total += backend_.cache_bytes(start);
  }
  return total;
}

int64_t SequenceCache::resume(int64_t position, bool is_long) {
  if (is_long != is_long_) length_ = 0;
  is_long_ = is_long;
  return can_resume(position, is_long) ? position : 0;
}

bool SequenceCache::can_resume(int64_t position, bool is_long) const {
  if (position > length_ || is_long != is_long_) return false;
  for (size_t index = 0; index < spec_.layers.size(); ++index) {
    const LayerSpec& layer = spec_.layers[index];
    if (layer.mamba) {
      if (!is_settled_ || length_ != position) return false;
    } else if (layer.attention->window > 0) {
      const int64_t oldest_needed = std::max<int64_t>(position + 1 - layer.attention->window, 0);
      if (oldest_needed < reach_ - stores_[store_of_layer_[index]].full_capacity) return false;
    }
  }
  return true;
}

void SequenceCache::begin_step(int64_t first_position, int64_t tokens) {
  for (OwnedStore& owned : stores_) make_room(owned, first_position + tokens);
  length_ = first_position;
  is_settled_ = false;
  reach_ = std::max(first_position > 0 ? reach_ : 0, first_position + tokens);
}

void SequenceCache::end_step(int64_t end_position) {
  length_ = end_position;
  is_settled_ = true;
}

uint64_t SequenceCache::bytes_per_token(const ModelSpec& spec, const Backend& backend,
                                        DType dtype) {
  constexpr int64_t kTokens = 1024;  // Whole pages on any back end.
  uint64_t bytes = 0;
  for (const LayerSpec& layer : spec.layers) {
    if (!layer.attention || !layer.has_state()) continue;
    bytes += backend.cache_bytes(empty_store(*layer.attention, dtype, 2 * kTokens)) -
             backend.cache_bytes(empty_store(*layer.attention, dtype, kTokens));
  }
  return bytes / kTokens;
}

}  // namespace bitlens
