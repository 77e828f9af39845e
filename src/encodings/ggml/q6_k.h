#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q6_K: 256 weights in sub-blocks of 16, each scale · sub_scale · (code − 32).
struct Q6K {
  static constexpr Layout kLayout{.kind = Layout::Kind::integer,
                                  .dtype = DType::f16,
                                  .bits = 6,
                                  .group = 256,
                                  .zero = 32,
                                  .sub_group = 16,
                                  .sub_bits = 8,
                                  .sub_zero = 128};

  uint8_t nibbles[2][64];
  uint8_t top_bits[2][32];  ///< In each half, bit pair p of byte j belongs to weight 32p + j.
  int8_t sub_scales[16];
  uint16_t scale;

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 16; ++j) fields.sub_scales[j] = sub_scales[j] + kLayout.sub_zero;
    for (int64_t half = 0; half < 2; ++half) {
      uint8_t* __restrict codes = fields.codes + 128 * half;
      split_nibbles<64>(nibbles[half], codes);
      for (int j = 0; j < 32; ++j) {
        for (int pair = 0; pair < 4; ++pair)
          codes[32 * pair + j] |= (top_bits[half][j] >> (2 * pair) & 3) << 4;
      }
    }
  }

  void join(const Fields& fields) {
    scale = fields.scales[0];
    for (int j = 0; j < 16; ++j)
      sub_scales[j] = static_cast<int8_t>(fields.sub_scales[j] - kLayout.sub_zero);
    for (int64_t half = 0; half < 2; ++half) {
      const uint8_t* codes = fields.codes + 128 * half;
      join_nibbles<64>(codes, nibbles[half]);
      for (int i = 0; i < 128; ++i) top_bits[half][i % 32] |= (codes[i] >> 4) << (i / 32 * 2);
    }
  }
};
static_assert(sizeof(Q6K) == 210);

}  // namespace bitlens::ggml
