#pragma once

#include <vector>

#include "backends/backend.h"
#include "model/spec.h"

namespace bitlens {

/// What the layers remember of one sequence: keys and values, and the states of Mamba layers.
class SequenceCache {
 public:
  struct Sizes {
    DType dtype;
    int64_t context;
    int64_t batch_size;
    bool ungroups_queries = false;  ///< Every query head has keys and values of its own.
    /// It serves a single step, so layers take turns in one store.
    bool is_for_one_step = false;
    /// It is allocated as it fills on the host too, so that bytes() is what it takes.
    bool grows = false;
  };

  /// Both f32: see Convolution::history and Scan::state.
  struct MambaState {
    Tensor history;
    Tensor state;
  };

  SequenceCache(const ModelSpec& spec, Backend& backend, const Sizes& sizes);

  const KvStore& store(int64_t layer) const { return stores_[store_of_layer_[layer]].store; }
  const MambaState& mamba_state(int64_t layer) const { return mamba_states_[layer]; }

  /// Gets ready for a step at `position`, with LongRoPE's frequencies as `is_long` says. Returns
  /// where the step must start: there, or at 0 if the cache does not hold what that needs. A window
  /// may have overwritten its past, and a Mamba state cannot be wound back at all.
  int64_t resume(int64_t position, bool is_long);
  bool can_resume(int64_t position, bool is_long) const;
  bool is_long() const { return is_long_; }

  /// Makes this new cache able to resume at `position`, as `other`, of the same sizes, is.
  void copy_start(const SequenceCache& other, int64_t position);

  /// The memory that it takes once it has room for `positions`.
  uint64_t bytes(int64_t positions = 0) const;

  /// What the keys and values of a sequence of `length` tokens fill of it.
  uint64_t filled_bytes(int64_t length) const;

  /// These two go around each step. One at position 0 starts the sequence afresh.
  void begin_step(int64_t first_position, int64_t tokens);
  void end_step(int64_t end_position);

  /// The memory that each token takes, as long as no window is full.
  static uint64_t bytes_per_token(const ModelSpec& spec, const Backend& backend, DType dtype);

 private:
  /// The host's pages cost nothing until they are used. On a device, a store grows instead.
  struct OwnedStore {
    KvStore store;
    int64_t full_capacity;
    Memory memory;

    /// As it will be with room for `positions`.
    KvStore grown(int64_t positions) const;
  };

  Tensor allocate_floats(const ArraySpec& like);
  size_t add_store(const AttentionSpec& attention, const Sizes& sizes);
  void make_room(OwnedStore& owned, int64_t positions);
  void copy_store(const KvStore& from, const KvStore& to, int64_t positions);

  const ModelSpec& spec_;
  Backend& backend_;
  std::vector<Memory> memory_;
  std::vector<OwnedStore> stores_;
  std::vector<size_t> store_of_layer_;
  std::vector<MambaState> mamba_states_;
  int64_t reach_ = 0;       ///< The end of the furthest step so far.
  int64_t length_ = 0;      ///< The positions that it holds whole.
  bool is_settled_ = true;  ///< No step has begun since.
  bool is_long_ = false;
};

}  // namespace bitlens
