#include "backends/cpu/kv_pages.h"

#include <array>
#include <cstring>

namespace bitlens::cpu {
namespace {

template <int kSize>
void scatter_elements(const std::byte* from, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * kPagePositions * kSize, from + i * kSize, kSize);
}

/// Quantizes the group of `head` that starts at `first`, and puts its scale into `group`.
std::array<std::byte, kKvGroup> quantize_into(Row head, int64_t first, std::byte* group,
                                              int64_t slot, const Kernels& kernels) {
  std::array<std::byte, kKvGroup> codes;
  const uint16_t scale = kernels.quantize_group(
      {head.data + first * size_of(head.dtype), head.dtype, std::min(kKvGroup, head.size - first)},
      reinterpret_cast<int8_t*>(codes.data()));
  std::memcpy(group + slot * sizeof scale, &scale, sizeof scale);
  return codes;
}

}  // namespace

void KvPages::store_key(Row key, std::byte* page_keys, int64_t slot, const Kernels& kernels) const {
  if (store_.is_quantized) {
    for (int64_t first = 0; first < key.size; first += kKvGroup) {
      std::byte* group = page_keys + bytes_of(first);
      scatter_elements<1>(quantize_into(key, first, group, slot, kernels).data(),
                          std::min(kKvGroup, key.size - first), group + kGroupScaleBytes + slot);
    }
    return;
  }
  const auto scatter = store_.dtype == DType::f32 ? scatter_elements<4> : scatter_elements<2>;
  std::byte converted[kSlabColumns * sizeof(float)];
  for (int64_t first = 0; first < key.size; first += kSlabColumns) {
    const int64_t count = std::min(kSlabColumns, key.size - first);
    kernels.copy({key.data + first * size_of(key.dtype), key.dtype, count},
                 {converted, store_.dtype, count});
    scatter(converted, count, page_keys + (first * kPagePositions + slot) * size_of(store_.dtype));
  }
}

void KvPages::store_value(Row value, std::byte* page_values, int64_t slot,
                          const Kernels& kernels) const {
  if (!store_.is_quantized) {
    std::byte* place = page_values + slot * value_stride() * size_of(store_.dtype);
    return kernels.copy(value, {place, store_.dtype, value.size});
  }
  for (int64_t first = 0; first < value.size; first += kKvGroup) {
    std::byte* group = page_values + bytes_of(first);
    const int64_t stride = std::min(kKvGroup, value_stride() - first);
    std::memcpy(group + kGroupScaleBytes + slot * stride,
                quantize_into(value, first, group, slot, kernels).data(), stride);
  }
}

void KvPages::widen_keys(std::byte* page_keys, int64_t first, int64_t count, float* to,
                         const Kernels& kernels) const {
  if (!store_.is_quantized) {
    return kernels.copy({page_keys + bytes_of(first), store_.dtype, count * kPagePositions},
                        row_of(to, count * kPagePositions));
  }
  for (int64_t done = 0; done < count; done += kKvGroup) {
    kernels.decode_group(page_keys + bytes_of(first + done), std::min(kKvGroup, count - done),
                         to + done * kPagePositions);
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
      store_value({values.at(token, head * width), values.dtype, width}, this->values(page, head),
                  slot, workers.kernels);
    }
  });
}

}  // namespace bitlens::cpu
