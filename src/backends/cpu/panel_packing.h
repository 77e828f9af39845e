#pragma once

// Moves fields between rows and the panels that panel_format.h describes.

#include <vector>

#include "backends/cpu/panel_format.h"
#include "encodings/stored_matrix.h"

namespace bitlens::cpu {

/// One thread's working memory for filling panels.
class PanelPacker {
 public:
  explicit PanelPacker(const PanelFormat& format);

  /// Fills a zeroed panel with the rows of `stored` from `first_row` on.
  void pack(const StoredMatrix& stored, int64_t first_row, std::byte* panel);

 private:
  void pack_scales(int64_t row, std::byte* panel);

  const PanelFormat* format_;
  FieldBuffer buffer_;
  int64_t strip_stride_;         ///< In words.
  std::vector<uint32_t> strip_;  ///< The packed codes of a few rows, a row after another.
};

/// Writes the fields of one of a panel's rows.
void unpack_row(const PanelFormat& format, const std::byte* panel, int64_t row,
                const Fields& fields);

}  // namespace bitlens::cpu
