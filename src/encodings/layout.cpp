#include "encodings/layout.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/dtype.h"

namespace bitlens {
namespace {

constexpr int kSmallestGroup = 16;

float e4m3_to_float(uint8_t bits) {
  if ((bits & 127) == 127) return NAN;
  const int exponent = bits >> 3 & 15;
  const int eighths = (bits & 7) + (exponent > 0 ? 8 : 0);
  const float magnitude = std::ldexp(static_cast<float>(eighths), std::max(exponent, 1) - 10);
  return bits >= 128 ? -magnitude : magnitude;
}

float sub_scale_value(const Layout& layout, uint8_t field) {
  switch (layout.sub_scale) {
    case Layout::SubScale::odd: return static_cast<float>(2 * field + 1);
    case Layout::SubScale::e8m0: return std::ldexp(1.0F, field - 127);
    case Layout::SubScale::e4m3: return e4m3_to_float(field);
    case Layout::SubScale::linear: break;
  }
  return static_cast<float>(field - layout.sub_zero);
}

float level_at(const Layout& layout, const Fields& fields, int64_t column) {
  const uint8_t code = layout.bits > 0 ? fields.codes[column] : 0;
  if (layout.kind == Layout::Kind::integer) return static_cast<float>(code - layout.zero);
  if (layout.kind == Layout::Kind::e4m3) return e4m3_to_float(code);
  const Grid& grid = layout.grid;
  if (grid.width == 0) return layout.codebook[code];
  const uint32_t entry = grid.entries[fields.indices[column / grid.width]];
  const int64_t place = column % grid.width;
  return layout.codebook[(entry >> (place % 4 * 8 + place / 4 * 4) & 15) | code << 3];
}

}  // namespace

FieldBuffer::FieldBuffer(int64_t columns)
    : codes_(round_up(columns, 32) * sizeof(float)),
      scales_(divide_up(columns, kSmallestGroup)),
      offsets_(scales_.size()),
      sub_scales_(scales_.size()),
      sub_offsets_(scales_.size()),
      indices_(divide_up(columns, 4)) {}

Fields FieldBuffer::fields() {
  return {codes_.data(),      scales_.data(),      offsets_.data(),
          sub_scales_.data(), sub_offsets_.data(), indices_.data()};
}

void decode_fields(const Layout& layout, const Fields& fields, int64_t columns, float* values) {
  if (layout.kind == Layout::Kind::dense) {
    widen(reinterpret_cast<const std::byte*>(fields.codes), layout.dtype, columns, values);
    return;
  }
  for (int64_t first = 0; first < columns; first += kSmallestGroup) {
    const int64_t group = first / layout.group;
    float scale = from_bits(fields.scales[group], layout.dtype);
    float offset = layout.has_offset ? from_bits(fields.offsets[group], layout.dtype) : 0.0F;
    if (layout.has_zero_points) offset = -scale * static_cast<float>(fields.sub_offsets[group]);
    if (layout.sub_group > 0) {
      const int64_t sub_group = first / layout.sub_group;
      scale *= sub_scale_value(layout, fields.sub_scales[sub_group]);
      if (layout.has_offset) offset *= static_cast<float>(fields.sub_offsets[sub_group]);
    }
    for (int64_t column = first; column < std::min(columns, first + kSmallestGroup); ++column) {
      values[column] = scale * level_at(layout, fields, column) + offset;
    }
  }
}

}  // namespace bitlens
