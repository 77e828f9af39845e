#pragma once

// How the CPU arranges a KvStore: pages of 64 positions, so that its memory is touched in order as
// a sequence grows. A page holds, for each head, the keys as [element][position] and the values as
// [position][element]. Both are then the weights of a FloatProduct, with no horizontal sums.
// A latent cache has only the keys. The pages form a ring, in which a sliding window overwrites its
// past.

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

  int64_t key_bytes() const { return store_.head_width * kPagePositions * size_of(store_.dtype); }
  int64_t value_bytes() const {
    return store_.latent_width > 0 ? 0 : value_stride() * kPagePositions * size_of(store_.dtype);
  }
  int64_t page_bytes() const { return store_.heads * (key_bytes() + value_bytes()); }

  int64_t bytes() const { return pages_ * page_bytes(); }

  std::byte* keys(int64_t page, int64_t head) const {
    return store_.data + (page < pages_ ? page : page % pages_) * page_bytes() +
           head * (key_bytes() + value_bytes());
  }
  std::byte* values(int64_t page, int64_t head) const { return keys(page, head) + key_bytes(); }

  /// See Backend::append().
  void append(const Tensor& keys, const Tensor& values, int64_t first_position,
              Workers& workers) const;

 private:
  void store_key(Row key, std::byte* page_keys, int64_t slot, const Kernels& kernels) const;

  KvStore store_;
  int64_t pages_;
};

}  // namespace bitlens::cpu
