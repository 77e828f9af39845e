#pragma once

#include "backends/cpu/panel_format.h"
#include "backends/operations.h"
#include "base/arithmetic.h"
#include "base/os/memory.h"
#include "base/thread_pool.h"
#include "encodings/stored_matrix.h"

namespace bitlens::cpu {

/// A matrix in panels; see panel_format.h. One with an opaque layout stays as stored.
class PackedMatrix final : public Matrix {
 public:
  /// Moves the fields of `stored` into place. No weight is decoded.
  PackedMatrix(const StoredMatrixPtr& stored, Arena& arena, ThreadPool& pool);

  uint64_t bytes() const override;
  const PanelFormat& format() const { return format_; }
  int64_t panels() const { return divide_up(rows(), kPanelRows); }
  const std::byte* panel(int64_t index) const { return data_.get() + index * format_.panel_bytes; }

  /// The column that each of a panel's stands for. Empty: itself.
  const std::vector<int32_t>& column_order() const { return column_order_; }

  /// Writes the `columns()` values of one row.
  void decode_row(int64_t row, float* values) const;

  /// Writes one panel as a dense f32 one, `[column][kPanelRows]`, with the columns in their own
  /// order.
  void decode_panel(int64_t index, float* values) const;

 private:
  PanelFormat format_;
  Memory data_;
  StoredMatrixPtr opaque_;
  std::vector<int32_t> column_order_;
};

}  // namespace bitlens::cpu
