#include "forward/state/sequence_cache.h"

#include <algorithm>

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
          spec.latent_width};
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

const Tensor& SequenceCache::recurrent_state(const StateId& id) const {
  const std::vector<RecurrentStateSpec>& specs = inventory_.recurrent_states;
  const auto found = std::ranges::find(specs, id, &RecurrentStateSpec::id);
  if (found == specs.end()) fail("layer {} has no state named {}", id.layer, id.name);
  return recurrent_[found - specs.begin()];
}

bool SequenceCache::can_resume(int64_t position) const {
  if (position > length_) return false;
  if (!recurrent_.empty() && (!is_settled_ || position != length_)) return false;
  return std::ranges::all_of(
      kv_caches_, [&](const KvCache& cache) { return cache.can_resume(position, reach_); });
}

void SequenceCache::reset() {
  reach_ = length_ = 0;
  is_settled_ = true;
}

void SequenceCache::copy_from(const SequenceCache& other, int64_t position) {
  for (size_t index = 0; index < kv_caches_.size(); ++index)
    kv_caches_[index].copy_from(other.kv_caches_[index], position, other.reach_);
  for (size_t index = 0; index < recurrent_.size(); ++index)
    backend_.copy(other.recurrent_[index], recurrent_[index]);
  reach_ = other.reach_;
  length_ = position;
}

SequenceCache::Snapshot SequenceCache::save() const {
  if (!is_settled_) fail("a sequence cannot be saved in the middle of a step");
  Snapshot snapshot;
  snapshot.length_ = length_;
  snapshot.reach_ = reach_;
  for (const KvCache& cache : kv_caches_) {
    if (cache.has_window())
      snapshot.windows_.emplace_back(cache.blank()).copy_from(cache, length_, reach_);
  }
  for (const Tensor& state : recurrent_)
    backend_.copy(
        state, snapshot.recurrent_.emplace_back(backend_, DType::f32, state.rows, state.columns));
  return snapshot;
}

void SequenceCache::restore(const Snapshot& snapshot) {
  if (snapshot.length_ > length_)
    fail("a sequence of {} tokens cannot go back to {}", length_, snapshot.length_);
  auto window = snapshot.windows_.begin();
  for (KvCache& cache : kv_caches_) {
    if (cache.has_window()) cache.copy_from(*window++, snapshot.length_, snapshot.reach_);
  }
  for (size_t index = 0; index < recurrent_.size(); ++index)
    backend_.copy(snapshot.recurrent_[index], recurrent_[index]);
  reach_ = snapshot.reach_;
  end_step(snapshot.length_);
}

void SequenceCache::begin_step(int64_t first_position, int64_t tokens) {
  for (KvCache& cache : kv_caches_) cache.reserve(first_position + tokens);
  length_ = first_position;
  is_settled_ = false;
  reach_ = std::max(first_position > 0 ? reach_ : 0, first_position + tokens);
}

void SequenceCache::end_step(int64_t end_position) {
  length_ = end_position;
  is_settled_ = true;
}

uint64_t SequenceCache::bytes(int64_t length) const {
  uint64_t total = 0;
  for (const KvCache& cache : kv_caches_) total += cache.bytes(length);
  for (const Tensor& state : recurrent_) total += state.size() * sizeof(float);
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
                                        DType dtype) {
  constexpr int64_t kTokens = 1024;  // Whole pages on any back end.
  uint64_t bytes = 0;
  for (const LayerInventory& layer : inventory.layers) {
    if (!layer.kv_cache || layer.kv_cache->source_layer) continue;
    const auto bytes_for = [&](int64_t tokens) {
      return backend.cache_bytes({nullptr, dtype, layer.kv_cache->kv_heads,
                                  layer.kv_cache->head_width, tokens,
                                  layer.kv_cache->latent_width});
    };
    bytes += bytes_for(2 * kTokens) - bytes_for(kTokens);
  }
  return bytes / kTokens;
}

}  // namespace bitlens
