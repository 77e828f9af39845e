#include "backends/cpu/panel_format.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace bitlens::cpu {
namespace {

ChunkShape chunk_shape(const Layout& layout, int64_t columns) {
  ChunkShape shape;
  shape.blocks = columns / kBlockColumns;
  shape.groups = divide_up(columns, layout.group);  // A wider group is repeated in each chunk.
  shape.sub_groups = layout.sub_group > 0 ? columns / layout.sub_group : 0;

  const int64_t kinds = layout.has_offset ? 2 : 1;
  const int64_t scale_bytes = shape.groups * kPanelRows * size_of(layout.dtype);
  shape.sub_words = divide_up(kinds * shape.sub_groups * layout.sub_bits, 32);
  shape.offsets_at = scale_bytes;
  shape.sub_scales_at = kinds * scale_bytes;
  shape.codes_at = shape.sub_scales_at + shape.sub_words * kWordRowBytes;
  shape.bytes = shape.codes_at + shape.blocks * layout.bits * kWordRowBytes;
  return shape;
}

}  // namespace

PanelFormat::PanelFormat(const Layout& matrix_layout, int64_t matrix_columns)
    : layout(matrix_layout), columns(matrix_columns) {
  if (layout.kind == Layout::Kind::opaque) return;
  if (layout.kind == Layout::Kind::dense) {
    panel_bytes = columns * kPanelRows * size_of(layout.dtype);
    return;
  }
  chunks = divide_up(columns, kChunkColumns);
  full_chunk = chunk_shape(layout, kChunkColumns);
  last_chunk = chunk_shape(layout, columns - (chunks - 1) * kChunkColumns);
  panel_bytes = (chunks - 1) * full_chunk.bytes + last_chunk.bytes;

  if (layout.kind != Layout::Kind::codebook) return;
  float largest = 0;
  for (const float level : layout.codebook) largest = std::max(largest, std::abs(level));
  word_step = largest > 0 ? largest / INT16_MAX : 1;
  for (int code = 0; code < 16; ++code) {
    codebook[code] = layout.codebook[code];
    word_codebook[code] = static_cast<int16_t>(std::lrint(codebook[code] / word_step));
  }
}

}  // namespace bitlens::cpu
