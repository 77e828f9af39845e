#include "backends/cpu/panel_packing.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/dtype.h"

namespace bitlens::cpu {
namespace {

/// Rows that are interleaved together. Their words fill a cache line, so each is written once.
constexpr int64_t kStripRows = 16;

constexpr uint32_t mask_of_each_byte(int bits) { return ((1U << bits) - 1) * 0x01010101U; }

/// Writes one bit plane of a block: bits `kFirstBit` and up of each code.
template <int kWidth, int kFirstBit>
void pack_plane(const uint8_t* __restrict codes, uint32_t* __restrict words) {
  for (int64_t word = 0; word < kWidth; ++word) {
    uint32_t packed = 0;
    for (int64_t shift = 0; shift < 8; shift += kWidth) {
      const auto quad = load_unaligned<uint32_t>(codes + 4 * (shift + word));
      packed |= (quad >> kFirstBit & mask_of_each_byte(kWidth)) << shift;
    }
    words[word] = packed;
  }
}

template <int kBits>
void pack_blocks(const uint8_t* codes, int64_t blocks, uint32_t* words) {
  constexpr int kLow = low_plane_bits(kBits);
  for (int64_t block = 0; block < blocks; ++block, codes += kBlockColumns, words += kBits) {
    pack_plane<kLow, 0>(codes, words);
    if constexpr (kBits > kLow) pack_plane<kBits - kLow, kLow>(codes, words + kLow);
  }
}

void pack_codes(int bits, const uint8_t* codes, int64_t blocks, uint32_t* words) {
  switch (bits) {
    case 0: return;
    case 1: return pack_blocks<1>(codes, blocks, words);
    case 2: return pack_blocks<2>(codes, blocks, words);
    case 3: return pack_blocks<3>(codes, blocks, words);
    case 4: return pack_blocks<4>(codes, blocks, words);
    case 5: return pack_blocks<5>(codes, blocks, words);
    case 6: return pack_blocks<6>(codes, blocks, words);
    default: std::memcpy(words, codes, blocks * kBlockColumns);
  }
}

/// Turns a strip's `[row][count]` elements into a panel's `[count][row]`.
template <class Element>
void interleave(const uint32_t* strip, int64_t stride_words, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) {
    Element line[kStripRows];
    for (int64_t row = 0; row < kStripRows; ++row) {
      const auto* elements = reinterpret_cast<const std::byte*>(strip + row * stride_words);
      line[row] = load_unaligned<Element>(elements + i * sizeof(Element));
    }
    std::memcpy(to + i * kPanelRows * sizeof(Element), line, sizeof line);
  }
}

void store_bits(uint32_t bits, std::byte* array, int64_t index, DType dtype) {
  if (dtype == DType::f32) {
    std::memcpy(array + 4 * index, &bits, 4);
  } else {
    std::memcpy(array + 2 * index, &bits, 2);
  }
}

/// A chunk's sub-scales and then its sub-offsets, as one list.
class SubFields {
 public:
  SubFields(const PanelFormat& format, int64_t chunk, const Fields& row)
      : scale_count_(format.shape_of(chunk).sub_scales) {
    const int span = format.layout.sub_group > 0 ? format.layout.sub_group : format.layout.group;
    const int64_t first = chunk * kChunkColumns >> std::countr_zero(static_cast<unsigned>(span));
    scales_ = row.sub_scales + first;
    offsets_ = row.sub_offsets + first;
  }

  uint8_t& operator[](int64_t index) const {
    return index < scale_count_ ? scales_[index] : offsets_[index - scale_count_];
  }

 private:
  int64_t scale_count_;
  uint8_t* scales_;
  uint8_t* offsets_;
};

/// Writes `count` fields of `bits` bits as a bit stream down one row's words.
template <class List>
void pack_stream(const List& fields, int64_t count, int bits, int64_t row, std::byte* words) {
  uint64_t stream = 0;
  int filled = 0;
  for (int64_t index = 0; index < count || filled > 0;
       words += kWordRowBytes, stream >>= 32, filled -= 32) {
    for (; filled < 32 && index < count; ++index, filled += bits)
      stream |= uint64_t{fields[index]} << filled;
    std::memcpy(words + 4 * row, &stream, 4);
  }
}

uint32_t word_at(const std::byte* words, int64_t word, int64_t row) {
  return load_unaligned<uint32_t>(words + word * kWordRowBytes + 4 * row);
}

template <class List>
void unpack_stream(const std::byte* words, int64_t row, int64_t count, int bits,
                   const List& fields) {
  for (int64_t index = 0, bit = 0; index < count; ++index, bit += bits) {
    uint32_t field = word_at(words, bit / 32, row) >> (bit % 32);
    if (bit % 32 + bits > 32) field |= word_at(words, bit / 32 + 1, row) << (32 - bit % 32);
    fields[index] = field & ((1U << bits) - 1);
  }
}

void unpack_block(int bits, const std::byte* words, int64_t row, uint8_t* codes) {
  const int low = low_plane_bits(bits);
  const int high = bits - low;
  for (int64_t quad = 0; quad < kBlockQuads; ++quad) {
    uint32_t four = word_at(words, quad % low, row) >> (quad / low * low) & mask_of_each_byte(low);
    if (high > 0) {
      const uint32_t upper = word_at(words, low + quad % high, row) >> (quad / high * high);
      four |= (upper & mask_of_each_byte(high)) << low;
    }
    std::memcpy(codes + 4 * quad, &four, 4);
  }
}

}  // namespace

PanelPacker::PanelPacker(const PanelFormat& format)
    : format_(&format),
      buffer_(format.columns),
      // An odd number of cache lines, or the strip's rows would fight over one cache set.
      strip_stride_(round_up(format.columns, 32) + 16),
      strip_(kStripRows * strip_stride_) {}

void PanelPacker::pack(const StoredMatrix& stored, int64_t first_row, std::byte* panel) {
  const Layout& layout = format_->layout;
  const bool is_dense = layout.kind == Layout::Kind::dense;
  const int64_t rows = std::min(kPanelRows, stored.rows() - first_row);
  for (int64_t first = 0; first < rows; first += kStripRows) {
    for (int64_t row = first; row < first + kStripRows; ++row) {
      uint32_t* words = &strip_[(row - first) * strip_stride_];
      if (row >= rows) {
        std::fill_n(words, strip_stride_, 0);
      } else if (is_dense) {
        stored.split_row(first_row + row, {.codes = reinterpret_cast<uint8_t*>(words)});
      } else {
        stored.split_row(first_row + row, buffer_.fields());
        pack_codes(layout.bits, buffer_.fields().codes, format_->columns / kBlockColumns, words);
        pack_scales(row, panel);
      }
    }
    if (is_dense && layout.dtype == DType::f32) {
      interleave<uint32_t>(strip_.data(), strip_stride_, format_->columns, panel + 4 * first);
    } else if (is_dense) {
      interleave<uint16_t>(strip_.data(), strip_stride_, format_->columns, panel + 2 * first);
    }
    for (int64_t chunk = 0; chunk < format_->chunks; ++chunk) {
      const ChunkShape& shape = format_->shape_of(chunk);
      std::byte* codes = panel + chunk * format_->full_chunk.bytes + shape.codes_at;
      interleave<uint32_t>(&strip_[chunk * kChunkBlocks * layout.bits], strip_stride_,
                           shape.blocks * layout.bits, codes + 4 * first);
    }
  }
}

void PanelPacker::pack_scales(int64_t row, std::byte* panel) {
  const PanelFormat format = *format_;  // A local copy cannot alias the bytes being written.
  const Layout& layout = format.layout;
  const Fields fields = buffer_.fields();
  const int group_shift = std::countr_zero(static_cast<unsigned>(layout.group));
  for (int64_t chunk = 0; chunk < format.chunks; ++chunk, panel += format.full_chunk.bytes) {
    const ChunkShape& shape = format.shape_of(chunk);
    const int64_t first_group = chunk * kChunkColumns >> group_shift;
    for (int64_t group = 0; group < shape.groups; ++group) {
      const int64_t place = group * kPanelRows + row;
      store_bits(fields.scales[first_group + group], panel, place, layout.dtype);
      if (!layout.has_offset) continue;
      store_bits(fields.offsets[first_group + group], panel + shape.offsets_at, place,
                 layout.dtype);
    }

    pack_stream(SubFields(format, chunk, fields), shape.sub_scales + shape.sub_offsets,
                sub_field_bits(layout), row, panel + shape.sub_scales_at);
    pack_stream(fields.indices + chunk * format.full_chunk.indices, shape.indices,
                layout.grid.index_bits, row, panel + shape.indices_at);
  }
}

void unpack_row(const PanelFormat& format, const std::byte* panel, int64_t row,
                const Fields& fields) {
  const Layout& layout = format.layout;
  if (layout.kind == Layout::Kind::dense) {
    for (int64_t column = 0; column < format.columns; ++column) {
      const uint32_t bits = load_bits(panel, column * kPanelRows + row, layout.dtype);
      store_bits(bits, reinterpret_cast<std::byte*>(fields.codes), column, layout.dtype);
    }
  }
  for (int64_t chunk = 0; chunk < format.chunks; ++chunk, panel += format.full_chunk.bytes) {
    const ChunkShape& shape = format.shape_of(chunk);
    const int64_t first_group = chunk * kChunkColumns / layout.group;
    for (int64_t group = 0; group < shape.groups; ++group) {
      const int64_t place = group * kPanelRows + row;
      fields.scales[first_group + group] = load_bits(panel, place, layout.dtype);
      if (!layout.has_offset) continue;
      fields.offsets[first_group + group] =
          load_bits(panel + shape.offsets_at, place, layout.dtype);
    }

    unpack_stream(panel + shape.sub_scales_at, row, shape.sub_scales + shape.sub_offsets,
                  sub_field_bits(layout), SubFields(format, chunk, fields));
    unpack_stream(panel + shape.indices_at, row, shape.indices, layout.grid.index_bits,
                  fields.indices + chunk * format.full_chunk.indices);

    for (int64_t block = 0; layout.bits > 0 && block < shape.blocks; ++block) {
      unpack_block(layout.bits, panel + shape.codes_at + block * layout.bits * kWordRowBytes, row,
                   fields.codes + chunk * kChunkColumns + block * kBlockColumns);
    }
  }
}

}  // namespace bitlens::cpu
