#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "bitlens/types.h"

namespace bitlens {

/// How memory holds a matrix, whichever way its file spelled it. Kernels are written per layout.
///
///   dense:     weight = an element of type `dtype`
///   integer:   weight = scale · (code − zero) + offset
///   codebook:  weight = scale · codebook[code]
///
/// With two-level scales, scale is further multiplied by (sub_scale − sub_zero), and offset by
/// sub_offset. Every product and sum is rounded to f32.
struct Layout {
  enum class Kind : uint8_t {
    dense,
    integer,
    codebook,
    opaque,  ///< Fits none of these: it stays as stored, and is decoded a tile at a time.
  };

  Kind kind = Kind::opaque;
  DType dtype = DType::f32;  ///< Of dense elements; otherwise of scales and offsets.
  int bits = 0;              ///< Per code: 2 to 6, or 8. A codebook's have 4.
  int group = 0;             ///< Columns per scale and offset: a power of two from 32 up.
  int zero = 0;
  bool has_offset = false;

  int sub_group = 0;  ///< Columns per sub-scale and sub-offset: 16 or 32, or 0 for one level.
  int sub_bits = 0;   ///< 4, 6 or 8. With two levels, `group` is 256.
  int sub_zero = 0;

  std::array<float, 16> codebook{};
};

/// A run of weights taken apart into the fields of its Layout, one array element per field.
struct Fields {
  uint8_t* codes;     ///< For a dense layout, the elements' own bytes.
  uint32_t* scales;   ///< Bit patterns of Layout::dtype.
  uint32_t* offsets;  ///< Likewise.
  uint8_t* sub_scales;
  uint8_t* sub_offsets;

  /// The fields from `column` on, which must start a group.
  constexpr Fields from(int64_t column, const Layout& layout) const {
    const int64_t group = column / layout.group;
    const int64_t sub_group = layout.sub_group > 0 ? column / layout.sub_group : 0;
    return {codes + column, scales + group, offsets + group, sub_scales + sub_group,
            sub_offsets + sub_group};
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
};

/// The scalar decoder of every layout: writes the values of the first `columns` weights.
void decode_fields(const Layout& layout, const Fields& fields, int64_t columns, float* values);

}  // namespace bitlens
