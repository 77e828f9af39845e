#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "bitlens/types.h"

namespace bitlens {

/// A Layout::group that is wider than any row.
constexpr int kWholeRow = 1 << 24;

/// A table of short vectors of codes, which a matrix stores by their indices.
struct Grid {
  /// Byte j of an entry holds code j in its low nibble, and code j + 4 in its high one.
  const uint32_t* entries = nullptr;
  int width = 0;  ///< Codes per vector: 4 or 8, or 0 for no grid.
  int index_bits = 0;
};

/// How memory holds a matrix, whichever way its file spelled it. Kernels are written per layout.
///
///   dense:     weight = an element of type `dtype`
///   integer:   weight = scale · (code − zero) + offset
///   codebook:  weight = scale · codebook[code]
///   e4m3:      weight = scale · the code as an 8-bit float
///
/// With two-level scales, scale is further multiplied by the sub-scale, and offset by the
/// sub-offset. Every product and sum is rounded to f32.
struct Layout {
  enum class Kind : uint8_t {
    dense,
    integer,
    codebook,
    e4m3,
    opaque,  ///< Fits none of these: it stays as stored, and is decoded a tile at a time.
  };

  /// What a sub-scale's field s stands for.
  enum class SubScale : uint8_t {
    linear,  ///< s − sub_zero
    odd,     ///< 2s + 1
    e8m0,    ///< 2^(s − 127)
    e4m3,    ///< An 8-bit float.
  };

  Kind kind = Kind::opaque;
  DType dtype = DType::f32;  ///< Of dense elements; otherwise of scales and offsets.
  int bits = 0;              ///< Per code: 2 to 6, or 8. A codebook's have 1 to 4.
  int group = 0;             ///< Columns per scale and offset: a power of two from 32 up.
  int zero = 0;
  bool has_offset = false;
  /// In place of stored offsets, each group has an 8-bit sub-offset z, and offset = −scale · z.
  bool has_zero_points = false;

  int sub_group = 0;  ///< Columns per sub-scale and sub-offset: 16 or 32, or 0 for one level.
  int sub_bits = 0;   ///< 4, 6 or 8. With two levels, `group` is 256 or more.
  int sub_zero = 0;
  SubScale sub_scale = SubScale::linear;

  std::array<float, 16> codebook{};
  /// With a grid, a codebook's codes come from it. A stored code, of 0 or 1 bits, is added as
  /// bit 3.
  Grid grid;
};

/// A run of weights taken apart into the fields of its Layout, one array element per field.
struct Fields {
  uint8_t* codes;     ///< For a dense layout, the elements' own bytes.
  uint32_t* scales;   ///< Bit patterns of Layout::dtype.
  uint32_t* offsets;  ///< Likewise.
  uint8_t* sub_scales;
  uint8_t* sub_offsets;
  uint16_t* indices;  ///< Into the grid.

  /// The fields from `column` on, which must start a group or a sub-group.
  constexpr Fields from(int64_t column, const Layout& layout) const {
    const int64_t group = column / layout.group;
    const int64_t sub_group = layout.sub_group > 0 ? column / layout.sub_group : 0;
    return {codes + column,
            scales + group,
            offsets + group,
            sub_scales + sub_group,
            sub_offsets + sub_group,
            indices + (layout.grid.width > 0 ? column / layout.grid.width : 0)};
  }
};

/// Storage for the fields of one row of any layout.
class FieldBuffer {
 public:
  explicit FieldBuffer(int64_t columns);

  Fields fields();

 private:
  std::vector<uint8_t> codes_;
  std::vector<uint32_t> scales_;
  std::vector<uint32_t> offsets_;
  std::vector<uint8_t> sub_scales_;
  std::vector<uint8_t> sub_offsets_;
  std::vector<uint16_t> indices_;
};

/// The levels of a 4-bit float, whose bit 3 is the sign.
constexpr std::array<float, 16> kE2m1 = {0, 0.5,  1,  1.5,  2,  3,  4,  6,
                                         0, -0.5, -1, -1.5, -2, -3, -4, -6};

/// 4-bit floats with an 8-bit float scale: `e8m0` for each 32 (MXFP4), or `e4m3` for each 16
/// (NVFP4). Only the second has a use for the row's own scale, so the first spends fewer bits on
/// it.
constexpr Layout fp4_layout(Layout::SubScale scale) {
  const bool is_mx = scale == Layout::SubScale::e8m0;
  return {.kind = Layout::Kind::codebook,
          .dtype = is_mx ? DType::f16 : DType::f32,
          .bits = 4,
          .group = kWholeRow,
          .sub_group = is_mx ? 32 : 16,
          .sub_bits = 8,
          .sub_scale = scale,
          .codebook = kE2m1};
}

/// The scalar decoder of every layout: writes the values of the first `columns` weights.
void decode_fields(const Layout& layout, const Fields& fields, int64_t columns, float* values);

}  // namespace bitlens
