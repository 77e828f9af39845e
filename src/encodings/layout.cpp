#include "encodings/layout.h"

#include "base/arithmetic.h"
#include "base/dtype.h"

namespace bitlens {
namespace {

constexpr int kSmallestGroup = 16;

}  // namespace

FieldBuffer::FieldBuffer(int64_t columns)
    : codes_(round_up(columns, 32) * sizeof(float)),
      scales_(divide_up(columns, kSmallestGroup)),
      offsets_(scales_.size()),
      sub_scales_(scales_.size()),
      sub_offsets_(scales_.size()) {}

Fields FieldBuffer::fields() {
  return {codes_.data(), scales_.data(), offsets_.data(), sub_scales_.data(), sub_offsets_.data()};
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
    if (layout.sub_group > 0) {
      const int64_t sub_group = first / layout.sub_group;
      scale *= static_cast<float>(fields.sub_scales[sub_group] - layout.sub_zero);
      if (layout.has_offset) offset *= static_cast<float>(fields.sub_offsets[sub_group]);
    }
    for (int64_t column = first; column < first + kSmallestGroup; ++column) {
      const int code = fields.codes[column];
      const float level = layout.kind == Layout::Kind::codebook
                              ? layout.codebook[code]
                              : static_cast<float>(code - layout.zero);
      values[column] = scale * level + offset;
    }
  }
}

}  // namespace bitlens
