#pragma once

// How the CPU holds a matrix.
//
// Rows are grouped into panels of 64, with one vector lane per row: no product needs a horizontal
// sum, and one token or 512 are summed in the same order. A panel is read front to back.
//
// A dense panel is [column][row]. A quantized one is a series of chunks of 256 columns:
//
//   scales      [group][row]              as stored
//   offsets     [group][row]              as stored
//   sub-scales  [word][row] u32           a row's sub-scales, then its sub-offsets, as a bit stream
//   indices     [word][row] u32           a row's indices into a grid, as a bit stream
//   codes       [block][word][row] u32    `bits` words for each block of 32 columns
//
// Each byte of a code word belongs to one of four neighbouring columns, a quad, because that is
// what an int8 dot-product instruction takes. Codes are cut into bit planes of width 8, 4, 2 or 1,
// widest and lowest first. A plane of width w has w words, and quad q is in word q % w, at bit
// (q / w) · w of each byte.

#include <cstdint>

#include "encodings/layout.h"

namespace bitlens::cpu {

constexpr int64_t kPanelRows = 64;
constexpr int64_t kBlockColumns = 32;
constexpr int64_t kBlockQuads = kBlockColumns / 4;
constexpr int64_t kChunkBlocks = 8;
constexpr int64_t kChunkColumns = kChunkBlocks * kBlockColumns;

/// The bytes that one u32 of every row takes.
constexpr int64_t kWordRowBytes = kPanelRows * 4;

/// The width of the lower bit plane; the upper one has the rest.
constexpr int low_plane_bits(int bits) {
  if (bits == 3) return 2;
  return bits == 5 || bits == 6 ? 4 : bits;
}

/// The counts of one chunk, and where its parts start, in bytes.
struct ChunkShape {
  int64_t blocks = 0;
  int64_t groups = 0;
  int64_t sub_scales = 0;
  int64_t sub_offsets = 0;
  int64_t indices = 0;
  int64_t offsets_at = 0;
  int64_t sub_scales_at = 0;
  int64_t indices_at = 0;
  int64_t codes_at = 0;
  int64_t bytes = 0;
};

/// The width of a layout's sub-scales and sub-offsets.
constexpr int sub_field_bits(const Layout& layout) {
  return layout.has_zero_points ? 8 : layout.sub_bits;
}

/// Whether weights have an offset, stored or from a zero point.
[[gnu::always_inline]] constexpr bool adds_offsets(const Layout& layout) {
  return layout.has_offset || layout.has_zero_points;
}

/// Everything that a kernel needs to read a panel. Rows that are not whole blocks make it opaque.
struct PanelFormat {
  PanelFormat(const Layout& matrix_layout, int64_t matrix_columns);

  [[gnu::always_inline]] const ChunkShape& shape_of(int64_t chunk) const {
    return chunk + 1 < chunks ? full_chunk : last_chunk;
  }

  Layout layout;
  int64_t columns;
  int64_t chunks = 0;
  ChunkShape full_chunk;
  ChunkShape last_chunk;
  int64_t panel_bytes = 0;

  /// A codebook as it is, and as multiples of `word_step`.
  float codebook[16] = {};
  int16_t word_codebook[16] = {};
  float word_step = 1;

  /// A codebook that 8 bits hold exactly, as byte_step · (entry − byte_zero). A step of 0: it is
  /// not.
  uint8_t byte_codebook[16] = {};
  float byte_step = 0;
  int byte_zero = 0;
  int largest_byte = 0;
};

}  // namespace bitlens::cpu
