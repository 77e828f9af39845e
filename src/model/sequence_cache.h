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
  };

  /// Both f32: see Convolution::history and Scan::state.
  struct MambaState {
    Tensor history;
    Tensor state;
  };

  SequenceCache(const ModelSpec& spec, Backend& backend, const Sizes& sizes);

  const KvStore& store(int64_t layer) const { return stores_[layer]; }
  const MambaState& mamba_state(int64_t layer) const { return mamba_states_[layer]; }

  /// Whether it holds what a step at `position` needs. After going back it may not: a window has
  /// overwritten its past, and a Mamba state cannot be wound back at all.
  bool can_continue_at(int64_t position) const;

  /// These two go around each step. One at position 0 starts the sequence afresh.
  void begin_step(int64_t first_position, int64_t tokens);
  void end_step(int64_t end_position) { settled_position_ = end_position; }

  /// The memory that each token takes, as long as no window is full.
  static uint64_t bytes_per_token(const ModelSpec& spec, const Backend& backend, DType dtype);

 private:
  Tensor allocate_floats(const ArraySpec& like);

  const ModelSpec& spec_;
  Backend& backend_;
  std::vector<Memory> memory_;
  std::vector<KvStore> stores_;
  std::vector<MambaState> mamba_states_;
  int64_t reach_ = 0;                            ///< The end of the furthest step so far.
  std::optional<int64_t> settled_position_ = 0;  ///< The end of the last step, if it was completed.
};

}  // namespace bitlens
