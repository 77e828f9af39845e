#include "model/kv_cache.h"

namespace bitlens {
namespace {

KvStore empty_store(const LayerSpec& layer, DType dtype) {
  return {nullptr, dtype, layer.attention.kv_heads, layer.attention.head_width};
}

}  // namespace

KvCache::KvCache(const ModelSpec& spec, Backend& backend, DType dtype, int64_t positions) {
  for (const LayerSpec& layer : spec.layers) {
    KvStore& store = stores_.emplace_back(empty_store(layer, dtype));
    store.data =
        memory_.emplace_back(backend.allocate(backend.cache_bytes(store, positions))).get();
  }
}

uint64_t KvCache::bytes_per_token(const ModelSpec& spec, const Backend& backend, DType dtype) {
  constexpr int64_t kTokens = 1024;  // Whole pages on any back end.
  uint64_t bytes = 0;
  for (const LayerSpec& layer : spec.layers) {
    bytes += backend.cache_bytes(empty_store(layer, dtype), kTokens);
  }
  return bytes / kTokens;
}

}  // namespace bitlens
