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
  shape.sub_scales = layout.sub_group > 0 ? columns / layout.sub_group : 0;
  shape.sub_offsets = layout.has_offset ? shape.sub_scales : 0;
  if (layout.has_zero_points) shape.sub_offsets = shape.groups;
  shape.indices = layout.grid.width > 0 ? columns / layout.grid.width : 0;

  const auto stream_bytes = [](int64_t count, int bits) {
    return divide_up(count * bits, 32) * kWordRowBytes;
  };
  shape.offsets_at = shape.groups * kPanelRows * size_of(layout.dtype);
  shape.sub_scales_at = (layout.has_offset ? 2 : 1) * shape.offsets_at;
  shape.indices_at = shape.sub_scales_at +
                     stream_bytes(shape.sub_scales + shape.sub_offsets, sub_field_bits(layout));
  shape.codes_at = shape.indices_at + stream_bytes(shape.indices, layout.grid.index_bits);
  shape.bytes = shape.codes_at + shape.blocks * layout.bits * kWordRowBytes;
  return shape;
}

/// Looks for a power of two of which every level is a multiple that fits a byte.
void fit_byte_codebook(PanelFormat& format) {
  const auto [lowest, highest] = std::ranges::minmax(format.layout.codebook);
  for (const float step : {1.0F, 0.5F, 0.25F, 0.125F}) {
    const auto is_multiple = [&](float level) { return std::fmod(level, step) == 0; };
    if (lowest > 0 || highest < 0 || (highest - lowest) / step > 255 ||
        !std::ranges::all_of(format.codebook, is_multiple))
      continue;
    format.byte_step = step;
    format.largest_byte = static_cast<int>((highest - lowest) / step);
    format.byte_zero = static_cast<int>(-lowest / step);
    for (int code = 0; code < 16; ++code) {
      format.byte_codebook[code] = static_cast<uint8_t>((format.codebook[code] - lowest) / step);
    }
    return;
  }
}

}  // namespace

PanelFormat::PanelFormat(const Layout& matrix_layout, int64_t matrix_columns)
    : layout(matrix_layout), columns(matrix_columns) {
  if (layout.kind == Layout::Kind::opaque) return;
  if (layout.kind == Layout::Kind::dense) {
    panel_bytes = columns * kPanelRows * size_of(layout.dtype);
    return;
  }
  if (columns % kBlockColumns != 0) {
    layout.kind = Layout::Kind::opaque;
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
  fit_byte_codebook(*this);
}

}  // namespace bitlens::cpu
