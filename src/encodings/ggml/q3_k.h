#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q3_K: 256 weights in sub-blocks of 16, each scale · (sub_scale − 32) · (code − 4).
struct Q3K {
  static constexpr Layout kLayout{.kind = Layout::Kind::integer,
                                  .dtype = DType::f16,
                                  .bits = 3,
                                  .group = 256,
                                  .zero = 4,
                                  .sub_group = 16,
                                  .sub_bits = 6,
                                  .sub_zero = 32};

  uint8_t top_bits[32];  ///< Bit b of byte j belongs to weight 32b + j.
  uint8_t pairs[2][32];
  uint8_t sub_scale_nibbles[8];
  uint8_t sub_scale_tops[4];  ///< Bit pair p of byte j belongs to sub-scale 4p + j.
  uint16_t scale;

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    split_nibbles<8>(sub_scale_nibbles, fields.sub_scales);
    for (int j = 0; j < 16; ++j)
      fields.sub_scales[j] |= (sub_scale_tops[j % 4] >> (j / 4 * 2) & 3) << 4;
    uint8_t* __restrict codes = fields.codes;
    for (int64_t half = 0; half < 2; ++half) split_bit_pairs(pairs[half], codes + 128 * half);
    for (int j = 0; j < 32; ++j) {
      for (int bit = 0; bit < 8; ++bit) codes[32 * bit + j] |= (top_bits[j] >> bit & 1) << 2;
    }
  }
};
static_assert(sizeof(Q3K) == 110);

}  // namespace bitlens::ggml
