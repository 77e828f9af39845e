#include "forward/state/sequence_cache.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace bitlens {
namespace {

KvStore full_store(const KvCacheSpec& spec, const SequenceCache::Sizes& sizes) {
  // A step's first token still needs its window when the step's last one has been added.
  const int64_t window = spec.window > 0 ? spec.window : sizes.context;
  return {nullptr,
          sizes.dtype,
          sizes.ungroups_queries && spec.latent_width == 0 ? spec.heads : spec.kv_heads,
          spec.head_width,
          std::min(sizes.context, window + std::min(sizes.batch_size, sizes.context)),
          spec.latent_width,
          sizes.is_quantized};
}

}  // namespace

SequenceCache::SequenceCache(const Inventory& inventory, Backend& backend, const Sizes& sizes)
    : inventory_(inventory), backend_(backend), cache_of_layer_(inventory.layers.size()) {
  for (size_t layer = 0; layer < inventory.layers.size(); ++layer) {
    const std::optional<KvCacheSpec>& spec = inventory.layers[layer].kv_cache;
    if (!spec) continue;
    cache_of_layer_[layer] =
        spec->source_layer ? cache_of_layer_[*spec->source_layer] : add_kv_cache(*spec, sizes);
  }
  for (const RecurrentStateSpec& spec : inventory.recurrent_states)
    recurrent_.emplace_back(backend, DType::f32, spec.rows, spec.columns);
}

size_t SequenceCache::add_kv_cache(const KvCacheSpec& spec, const Sizes& sizes) {
  const KvStore shape = full_store(spec, sizes);
  if (sizes.is_for_one_step && !inventory_.shares_keys()) {
    const auto alike = std::ranges::find_if(kv_caches_, [&](const KvCache& other) {
      return other.store().heads == shape.heads && other.store().head_width == shape.head_width &&
             other.store().latent_width == shape.latent_width &&
             other.full_capacity() == shape.capacity;
    });
    if (alike != kv_caches_.end()) return alike - kv_caches_.begin();
  }
  KvCache& cache = kv_caches_.emplace_back(backend_, shape, spec.window);
  // The host's pages cost nothing until they are used.
  if (backend_.works_in_host_memory() && !sizes.grows) cache.reserve(shape.capacity);
  return kv_caches_.size() - 1;
}

size_t SequenceCache::index_of(const StateId& id) const {
  const std::vector<RecurrentStateSpec>& specs = inventory_.recurrent_states;
  const auto found = std::ranges::find(specs, id, &RecurrentStateSpec::id);
  if (found == specs.end()) fail("layer {} has no state named {}", id.layer, id.name);
  return found - specs.begin();
}

bool SequenceCache::can_resume(int64_t position) const {
  if (position > length_) return false;
  if (!recurrent_.empty() && (!is_settled_ || position != length_)) return false;
  return std::ranges::all_of(
      kv_caches_, [&](const KvCache& cache) { return cache.can_resume(position, reach_); });
}

bool SequenceCache::forgets_nothing(const Inventory& inventory, const Sizes& sizes) {
  return inventory.recurrent_states.empty() &&
         std::ranges::all_of(inventory.layers, [&](const LayerInventory& layer) {
           return !layer.kv_cache || full_store(*layer.kv_cache, sizes).capacity == sizes.context;
         });
}

const SequenceCache::Snapshot* SequenceCache::latest_snapshot(int64_t position) const {
  const auto after = std::ranges::upper_bound(snapshots_, position, {}, &Snapshot::length);
  return after != snapshots_.begin() ? &*std::prev(after) : nullptr;
}

const SequenceCache::Snapshot* SequenceCache::undo_point(int64_t position) const {
  const auto found = std::ranges::find(undo_, position, &Snapshot::length);
  return is_settled_ && position > 0 && position < length_ && found != undo_.end() ? &*found
                                                                                   : nullptr;
}

int64_t SequenceCache::resume_point(int64_t position) const {
  if (can_resume(position)) return position;
  const Snapshot* snapshot = latest_snapshot(position);
  return snapshot != nullptr ? snapshot->length : 0;
}

int64_t SequenceCache::rewind(int64_t position) {
  std::erase_if(snapshots_, [&](const Snapshot& later) { return later.length > position; });
  if (can_resume(position)) return position;
  const Snapshot* undone = undo_point(position);
  if (undone == nullptr && snapshots_.empty()) return 0;
  const Snapshot& snapshot = undone != nullptr ? *undone : snapshots_.back();
  auto window = snapshot.windows.begin();
  for (KvCache& cache : kv_caches_) {
    if (cache.has_window() && undone == nullptr)
      cache.copy_from(*window++, snapshot.length, snapshot.reach);
  }
  for (size_t index = 0; index < recurrent_.size(); ++index)
    backend_.copy(snapshot.recurrent[index], recurrent_[index]);
  reach_ = snapshot.reach;
  length_ = snapshot.length;
  is_settled_ = true;
  for (Snapshot& stale : undo_) stale.length = 0;
  return length_;
}

void SequenceCache::reset() {
  reach_ = length_ = 0;
  is_settled_ = true;
  snapshots_.clear();
}

void SequenceCache::copy_from(const SequenceCache& other, int64_t position) {
  const bool is_current = other.can_resume(position);
  for (size_t index = 0; index < kv_caches_.size(); ++index) {
    if (is_current || !kv_caches_[index].has_window())
      kv_caches_[index].copy_from(other.kv_caches_[index], position, other.reach_);
  }
  for (size_t index = 0; is_current && index < recurrent_.size(); ++index)
    backend_.copy(other.recurrent_[index], recurrent_[index]);
  reach_ = other.reach_;
  length_ = is_current ? position : 0;  // Otherwise a snapshot holds the rest.
  snapshots_ = other.snapshots_;
  rewind(position);
}

void SequenceCache::plan_snapshots(std::span<const int64_t> boundaries) {
  boundaries_.clear();
  for (const int64_t length : boundaries) {
    if (length > 0 && std::ranges::count(boundaries_, length) == 0) boundaries_.push_back(length);
  }
}

void SequenceCache::forget_undo() {
  undo_tokens_ = 0;
  undo_.clear();
}

bool SequenceCache::shed_snapshot() {
  if (!undo_.empty()) {
    forget_undo();
  } else if (!snapshots_.empty()) {
    snapshots_.erase(snapshots_.begin());
  } else if (!boundaries_.empty()) {
    boundaries_.pop_back();
  } else {
    return false;
  }
  return true;
}

std::vector<int64_t> SequenceCache::pending_lengths() const {
  std::vector<int64_t> lengths;
  for (const std::vector<Snapshot>* list : {&pending_, &undo_}) {
    for (const Snapshot& snapshot : *list) {
      if (snapshot.length > 0) lengths.push_back(snapshot.length);
    }
  }
  std::ranges::sort(lengths);
  return lengths;
}

void SequenceCache::record(const StateId& id, int64_t length) {
  const size_t index = index_of(id);
  for (const std::vector<Snapshot>* list : {&pending_, &undo_}) {
    const auto snapshot = std::ranges::find(*list, length, &Snapshot::length);
    if (snapshot != list->end()) backend_.copy(recurrent_[index], snapshot->recurrent[index]);
  }
}

SequenceCache::Snapshot SequenceCache::blank_snapshot(int64_t length) const {
  Snapshot snapshot{length, reach_};
  for (const Tensor& state : recurrent_)
    snapshot.recurrent.emplace_back(backend_, DType::f32, state.rows, state.columns);
  return snapshot;
}

void SequenceCache::begin_step(int64_t first_position, int64_t tokens) {
  const int64_t end = first_position + tokens;
  for (KvCache& cache : kv_caches_) cache.reserve(end);
  length_ = first_position;
  is_settled_ = false;
  reach_ = std::max(first_position > 0 ? reach_ : 0, end);

  std::erase_if(snapshots_, [&](const Snapshot& later) { return later.length > first_position; });
  pending_.clear();
  for (const int64_t length : boundaries_) {
    if (length > first_position && length <= end) pending_.push_back(blank_snapshot(length));
  }
  std::ranges::sort(pending_, {}, &Snapshot::length);

  const int64_t undone = std::min(std::exchange(undo_tokens_, 0), tokens - 1);
  while (std::ssize(undo_) < undone) undo_.push_back(blank_snapshot(0));
  for (int64_t index = 0; index < std::ssize(undo_); ++index) {
    undo_[index].length = index < undone ? end - 1 - index : 0;
    undo_[index].reach = reach_;
  }
}

void SequenceCache::end_step(int64_t end_position) {
  length_ = end_position;
  is_settled_ = true;
  // A ring still holds the window of every token of the step.
  for (Snapshot& snapshot : pending_) {
    for (const KvCache& cache : kv_caches_) {
      if (cache.has_window())
        snapshot.windows.emplace_back(cache.blank()).copy_from(cache, snapshot.length, reach_);
    }
    snapshots_.push_back(std::move(snapshot));
  }
  pending_.clear();

  // Beside those asked for last, the first is kept, as other chats may start alike.
  constexpr size_t kMostSnapshots = 6;
  for (size_t index = 1; snapshots_.size() > kMostSnapshots && index < snapshots_.size();) {
    if (std::ranges::count(boundaries_, snapshots_[index].length) > 0) {
      ++index;
    } else {
      snapshots_.erase(snapshots_.begin() + static_cast<ptrdiff_t>(index));
    }
  }
}

uint64_t SequenceCache::recurrent_bytes() const {
  uint64_t total = 0;
  for (const Tensor& state : recurrent_) total += state.size() * sizeof(float);
  return total;
}

uint64_t SequenceCache::snapshot_bytes(int64_t reach) const {
  uint64_t total = recurrent_bytes();
  for (const KvCache& cache : kv_caches_)
    total += cache.has_window() ? cache.blank().bytes(reach) : 0;
  return total;
}

uint64_t SequenceCache::bytes(int64_t length) const {
  uint64_t total = (1 + std::max<int64_t>(undo_tokens_, std::ssize(undo_))) * recurrent_bytes();
  for (const KvCache& cache : kv_caches_) total += cache.bytes(length);
  for (const Snapshot& snapshot : snapshots_) total += snapshot_bytes(snapshot.reach);
  for (const int64_t boundary : boundaries_)
    total += boundary > length_ ? snapshot_bytes(std::max(length, reach_)) : 0;
  return total;
}

uint64_t SequenceCache::bytes_for(const Inventory& inventory, Backend& backend, const Sizes& sizes,
                                  int64_t length) {
  uint64_t total = 0;
  for (const LayerInventory& layer : inventory.layers) {
    const std::optional<KvCacheSpec>& spec = layer.kv_cache;
    if (spec && !spec->source_layer)
      total += KvCache(backend, full_store(*spec, sizes), spec->window).bytes(length);
  }
  for (const RecurrentStateSpec& state : inventory.recurrent_states)
    total += state.rows * state.columns * sizeof(float);
  return total;
}

uint64_t SequenceCache::filled_bytes(int64_t length) const {
  uint64_t total = 0;
  for (const KvCache& cache : kv_caches_) total += cache.filled_bytes(length);
  return total;
}

uint64_t SequenceCache::bytes_per_token(const Inventory& inventory, const Backend& backend,
                                        DType dtype, bool is_quantized) {
  constexpr int64_t kTokens = 1024;  // Whole pages on any back end.
  uint64_t bytes = 0;
  for (const LayerInventory& layer : inventory.layers) {
    if (!layer.kv_cache || layer.kv_cache->source_layer) continue;
    const auto bytes_for = [&](int64_t tokens) {
      return backend.cache_bytes({nullptr, dtype, layer.kv_cache->kv_heads,
                                  layer.kv_cache->head_width, tokens, layer.kv_cache->latent_width,
                                  is_quantized});
    };
    bytes += bytes_for(2 * kTokens) - bytes_for(kTokens);
  }
  return bytes / kTokens;
}

}  // namespace bitlens
