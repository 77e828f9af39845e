#include "backends/cpu/kv_pages.h"

#include <cstring>

namespace bitlens::cpu {
namespace {

template <int kSize>
void scatter_elements(const std::byte* from, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * kPagePositions * kSize, from + i * kSize, kSize);
}

}  // namespace

void KvPages::store_key(Row key, std::byte* page_keys, int64_t slot, const Kernels& kernels) const {
  const auto scatter = store_.dtype == DType::f32 ? scatter_elements<4> : scatter_elements<2>;
  std::byte converted[kSlabColumns * sizeof(float)];
  for (int64_t first = 0; first < key.size; first += kSlabColumns) {
    const int64_t count = std::min(kSlabColumns, key.size - first);
    kernels.copy({key.data + first * size_of(key.dtype), key.dtype, count},
                 {converted, store_.dtype, count});
    scatter(converted, count, page_keys + (first * kPagePositions + slot) * size_of(store_.dtype));
  }
}

void KvPages::append(const Tensor& keys, const Tensor& values, int64_t first_position,
                     Workers& workers) const {
  const int64_t width = store_.head_width;
  const int64_t end_position = first_position + keys.rows;
  const int64_t first_page = first_position / kPagePositions;
  const int64_t pages = divide_up(end_position, kPagePositions) - first_page;
  workers.pool.run(pages * store_.heads, [&](int64_t task, int /*thread*/) {
    const int64_t page = first_page + task % pages;
    const int64_t head = task / pages;
    const int64_t end = std::min(end_position, (page + 1) * kPagePositions);
    for (int64_t position = std::max(first_position, page * kPagePositions); position < end;
         ++position) {
      const int64_t token = position - first_position;
      const int64_t slot = position % kPagePositions;
      store_key({keys.at(token, head * width), keys.dtype, width}, this->keys(page, head), slot,
                workers.kernels);
      if (store_.latent_width > 0) continue;
      std::byte* value = this->values(page, head) + slot * value_stride() * size_of(store_.dtype);
      workers.kernels.copy({values.at(token, head * width), values.dtype, width},
                           {value, store_.dtype, width});
    }
  });
}

}  // namespace bitlens::cpu
