#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q2_K: 256 weights in sub-blocks of 16, each scale · sub_scale · code − minimum · sub_minimum.
struct Q2K {
  static constexpr Layout kLayout{.kind = Layout::Kind::integer,
                                  .dtype = DType::f16,
                                  .bits = 2,
                                  .group = 256,
                                  .has_offset = true,
                                  .sub_group = 16,
                                  .sub_bits = 4};

  uint8_t sub_scales[16];  ///< With the sub-minimums in the high nibbles.
  uint8_t pairs[2][32];
  uint16_t scale;
  uint16_t minimum;

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    fields.offsets[0] = minimum ^ kF16SignBit;
    for (int j = 0; j < 16; ++j) {
      fields.sub_scales[j] = sub_scales[j] & 15;
      fields.sub_offsets[j] = sub_scales[j] >> 4;
    }
    for (int64_t half = 0; half < 2; ++half)
      split_bit_pairs(pairs[half], fields.codes + 128 * half);
  }
};
static_assert(sizeof(Q2K) == 84);

}  // namespace bitlens::ggml
