#pragma once

#include <vector>

#include "backends/tensors.h"
#include "forward/state/kv_cache.h"
#include "model/inventory.h"

namespace bitlens {

/// The state of every block for one sequence: KV caches, and recurrent states.
class SequenceCache {
 public:
  struct Sizes {
    DType dtype;
    int64_t context;
    int64_t batch_size;
    bool ungroups_queries = false;  ///< Every query head has keys and values of its own.
    /// It serves a single step, so layers take turns in one KV cache.
    bool is_for_one_step = false;
    /// It is allocated as it fills on the host too, so that bytes() is what it takes.
    bool grows = false;
  };

  /// A copy of the state that later tokens overwrite: recurrent states, and sliding windows.
  class Snapshot {
   public:
    int64_t length() const { return length_; }

   private:
    friend class SequenceCache;
    std::vector<KvCache> windows_;
    std::vector<DeviceTensor> recurrent_;
    int64_t length_ = 0;
    int64_t reach_ = 0;
  };

  SequenceCache(const Inventory& inventory, Backend& backend, const Sizes& sizes);
  SequenceCache(SequenceCache&&) = default;

  const KvStore& kv_store(int64_t layer) const {
    return kv_caches_[cache_of_layer_[layer]].store();
  }

  /// Throws for a state that no block has listed.
  const Tensor& recurrent_state(const StateId& id) const;

  /// Whether it holds all that a token at `position` needs. A window may have overwritten its past,
  /// and a recurrent state cannot be wound back at all.
  bool can_resume(int64_t position) const;

  /// Forgets every token.
  void reset();

  /// Makes this new cache able to resume at `position`, as `other`, of the same sizes, is.
  void copy_from(const SequenceCache& other, int64_t position);

  /// Throws if the last step did not finish.
  Snapshot save() const;

  /// Goes back to a snapshot. The tokens before it must not have been replaced since.
  void restore(const Snapshot& snapshot);

  /// Makes room for a step. One at position 0 starts the sequence afresh.
  void begin_step(int64_t first_position, int64_t tokens);
  void end_step(int64_t end_position);

  /// The memory that it takes once it has room for `length` tokens.
  uint64_t bytes(int64_t length = 0) const;

  /// bytes() of a new cache that grows.
  static uint64_t bytes_for(const Inventory& inventory, Backend& backend, const Sizes& sizes,
                            int64_t length);

  /// What the keys and values of a sequence of `length` tokens fill of it.
  uint64_t filled_bytes(int64_t length) const;

  /// The memory that each token takes, as long as no window is full.
  static uint64_t bytes_per_token(const Inventory& inventory, const Backend& backend, DType dtype);

 private:
  size_t add_kv_cache(const KvCacheSpec& spec, const Sizes& sizes);

  const Inventory& inventory_;
  Backend& backend_;
  std::vector<KvCache> kv_caches_;
  std::vector<size_t> cache_of_layer_;
  std::vector<DeviceTensor> recurrent_;  ///< In the order of Inventory::recurrent_states.
  int64_t reach_ = 0;                    ///< The end of the furthest step so far.
  int64_t length_ = 0;                   ///< The positions that it holds whole.
  bool is_settled_ = true;               ///< The last step that began has ended.
};

}  // namespace bitlens
