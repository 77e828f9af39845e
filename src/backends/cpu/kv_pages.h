#pragma once

// How the CPU arranges a KvStore: pages of 64 positions, so that its memory is touched in order as
// a sequence grows. A page holds, for each head, the keys as [element][position] and the values as
// [position][element]. Both are then the weights of a FloatProduct, with no horizontal sums.
// A latent cache has only the keys. The pages form a ring, in which a sliding window overwrites its
// past.
//
// A quantized cache has the same for each group of a head's elements in turn, after the group's
// scale at each position. No scale spans positions, so appending never changes what is there.

#include "backends/cpu/workers.h"

namespace bitlens::cpu {

constexpr int64_t kPagePositions = kPanelRows;

class KvPages {
 public:
  /// One page more than the capacity needs keeps the whole of the oldest page that is in use.
  explicit KvPages(const KvStore& store)
      : store_(store), pages_(divide_up(store.capacity, kPagePositions) + 1) {}

  /// A value's elements, padded to whole vectors.
  int64_t value_stride() const { return round_up(store_.head_width, 16); }

  /// What the first so many elements of a page's keys or values take.
  int64_t bytes_of(int64_t elements) const {
    if (!store_.is_quantized) return elements * kPagePositions * size_of(store_.dtype);
    return elements * kPagePositions + divide_up(elements, kKvGroup) * kGroupScaleBytes;
  }
  int64_t key_bytes() const { return bytes_of(store_.head_width); }
  int64_t value_bytes() const { return store_.latent_width > 0 ? 0 : bytes_of(value_stride()); }
  int64_t page_bytes() const { return store_.heads * (key_bytes() + value_bytes()); }

  int64_t bytes() const { return pages_ * page_bytes(); }

  std::byte* keys(int64_t page, int64_t head) const {
    return store_.data + (page < pages_ ? page : page % pages_) * page_bytes() +
           head * (key_bytes() + value_bytes());
  }
  std::byte* values(int64_t page, int64_t head) const { return keys(page, head) + key_bytes(); }

  /// Writes `count` elements of a page's keys as `[element][position]`, from `first`, a multiple of
  /// kKvGroup.
  void widen_keys(std::byte* page_keys, int64_t first, int64_t count, float* to,
                  const Kernels& kernels) const;

  /// See Backend::append().
  void append(const Tensor& keys, const Tensor& values, int64_t first_position,
              Workers& workers) const;

 private:
  void store_key(Row key, std::byte* page_keys, int64_t slot, const Kernels& kernels) const;
  void store_value(Row value, std::byte* page_values, int64_t slot, const Kernels& kernels) const;

  KvStore store_;
  int64_t pages_;
};

}  // namespace bitlens::cpu
