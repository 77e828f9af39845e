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
    bool is_quantized = false;  ///< See KvStore::is_quantized.
  };

  /// A copy of the state that later tokens overwrite: recurrent states, and sliding windows.
  /// It never changes once its step has ended, so caches share it.
  struct Snapshot {
    int64_t length = 0;
    int64_t reach = 0;
    std::vector<KvCache> windows;
    std::vector<DeviceTensor> recurrent;  ///< In the order of Inventory::recurrent_states.
  };

  SequenceCache(const Inventory& inventory, Backend& backend, const Sizes& sizes);
  SequenceCache(SequenceCache&&) = default;

  const KvStore& kv_store(int64_t layer) const {
    return kv_caches_[cache_of_layer_[layer]].store();
  }

  /// Throws for a state that no block has listed.
  const Tensor& recurrent_state(const StateId& id) const { return recurrent_[index_of(id)]; }

  /// Whether it holds all that a token at `position` needs. A window may have overwritten its past,
  /// and a recurrent state cannot be wound back at all.
  bool can_resume(int64_t position) const;

  /// Whether a cache of these sizes can resume at any earlier position, with no snapshots.
  static bool forgets_nothing(const Inventory& inventory, const Sizes& sizes);

  /// The latest position up to `position` at which it can resume, if need be from a snapshot.
  int64_t resume_point(int64_t position) const;

  /// Goes back to `position` if plan_undo() has allowed for that, and otherwise to its
  /// resume_point(). Returns where it is.
  int64_t rewind(int64_t position);

  /// Forgets every token.
  void reset();

  /// Makes this new cache able to resume at `position`, a resume point of `other`, which has the
  /// same sizes.
  void copy_from(const SequenceCache& other, int64_t position);

  // Snapshots.

  /// Has later steps take a snapshot after each of these numbers of tokens, the most wanted first.
  void plan_snapshots(std::span<const int64_t> boundaries);

  /// Lets the next step's last `tokens` tokens be taken back, at the cost of a copy of the
  /// recurrent states for each.
  void plan_undo(int64_t tokens) { undo_tokens_ = recurrent_.empty() ? 0 : tokens; }

  /// Frees those copies.
  void forget_undo();

  /// Gives up those copies, or else the oldest snapshot, or else the least wanted of those planned.
  /// False: there is none.
  bool shed_snapshot();

  /// The lengths at which this step copies its recurrent states, in order.
  std::vector<int64_t> pending_lengths() const;

  /// Copies a state, which has reached one of those.
  void record(const StateId& id, int64_t length);

  // Steps.

  /// Makes room for a step. One at position 0 starts the sequence afresh.
  void begin_step(int64_t first_position, int64_t tokens);
  void end_step(int64_t end_position);

  // Memory.

  /// The memory that it takes once it has room for `length` tokens, and its planned snapshots.
  uint64_t bytes(int64_t length = 0) const;

  /// bytes() of a new cache that grows.
  static uint64_t bytes_for(const Inventory& inventory, Backend& backend, const Sizes& sizes,
                            int64_t length);

  /// What the keys and values of a sequence of `length` tokens fill of it.
  uint64_t filled_bytes(int64_t length) const;

  /// The memory that each token takes, as long as no window is full.
  static uint64_t bytes_per_token(const Inventory& inventory, const Backend& backend, DType dtype,
                                  bool is_quantized);

 private:
  size_t add_kv_cache(const KvCacheSpec& spec, const Sizes& sizes);
  size_t index_of(const StateId& id) const;
  const Snapshot* latest_snapshot(int64_t position) const;
  const Snapshot* undo_point(int64_t position) const;
  Snapshot blank_snapshot(int64_t length) const;
  uint64_t recurrent_bytes() const;
  uint64_t snapshot_bytes(int64_t reach) const;

  const Inventory& inventory_;
  Backend& backend_;
  std::vector<KvCache> kv_caches_;
  std::vector<size_t> cache_of_layer_;
  std::vector<DeviceTensor> recurrent_;  ///< In the order of Inventory::recurrent_states.
  int64_t reach_ = 0;                    ///< The end of the furthest step so far.
  int64_t length_ = 0;                   ///< The positions that it holds whole.
  bool is_settled_ = true;               ///< The last step that began has ended.
  std::vector<int64_t> boundaries_;      ///< Of the snapshots that are planned.
  std::vector<Snapshot> pending_;        ///< Of the step that has begun.
  std::vector<Snapshot> snapshots_;      ///< The shortest first.
  int64_t undo_tokens_ = 0;              ///< Of the next step.
  /// Recurrent states from within the last step. One of length 0 is kept only for its memory.
  std::vector<Snapshot> undo_;
};

}  // namespace bitlens
