#pragma once

#include <vector>

#include "backends/buffer_pool.h"
#include "forward/runtime/segment.h"

namespace bitlens {

/// A segment's place among the rows of a step's tensors, which hold one segment after another.
struct PlacedSegment : Segment {
  /// Consecutive rows.
  struct Range {
    int64_t first_row;
    int64_t rows;
  };

  int64_t first_row = 0;
  const float* resident_mask = nullptr;          ///< Null: there is no padding.
  const float* resident_last_visible = nullptr;  ///< Null: attention is causal.

  Tensor rows_of(const Tensor& tensor) const { return tensor.slice(first_row, tokens); }

  /// Each token's position. Unless they are given, padding has that of the token before it.
  std::vector<int64_t> token_positions() const;

  /// The unbroken ranges of real tokens, or of padding.
  std::vector<Range> ranges(bool is_real) const;
};

/// Which token each row of a step stands for. Once every state has been written, the tokens whose
/// outputs nobody wants are dropped.
class StepRows {
 public:
  StepRows(Backend& backend, BufferPool& pool) : backend_(backend), pool_(pool) {}

  void begin(std::span<const Segment> segments);

  /// The segments as the step began.
  const std::vector<PlacedSegment>& whole() const { return whole_; }

  /// The segments, less any dropped tokens.
  const std::vector<PlacedSegment>& live() const { return has_dropped_ ? outputs_ : whole_; }
  int64_t count() const { return live().back().first_row + live().back().tokens; }

  bool has_dropped() const { return has_dropped_; }
  void drop_all_but_outputs();

  /// Copies the live rows of a tensor that has all the step's.
  void gather(const Tensor& all, const Tensor& live_rows) const;

  /// tabulate_rotations() for the live rows.
  std::vector<float> rotations(const RopeSpec& rope) const;

  int64_t first_selected = 0;  ///< The live row at which values start, if they hold only some.

 private:
  Backend& backend_;
  BufferPool& pool_;
  std::vector<PlacedSegment> whole_;
  std::vector<PlacedSegment> outputs_;
  bool has_dropped_ = false;
  BufferPool::Loan visibility_;  ///< Every segment's mask and last visible tokens.
};

}  // namespace bitlens
