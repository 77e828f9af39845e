#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q4_K: 256 weights in sub-blocks of 32, each scale · sub_scale · code − minimum · sub_minimum.
struct Q4K {
  static constexpr Layout kLayout{.kind = Layout::Kind::integer,
                                  .dtype = DType::f16,
                                  .bits = 4,
                                  .group = 256,
                                  .has_offset = true,
                                  .sub_group = 32,
                                  .sub_bits = 6};

  uint16_t scale;
  uint16_t minimum;
  uint8_t sub_scales[12];
  uint8_t nibbles[4][32];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    fields.offsets[0] = minimum ^ kF16SignBit;
    split_six_bit_scales(sub_scales, fields);
    for (int64_t run = 0; run < 4; ++run) split_nibbles<32>(nibbles[run], fields.codes + 64 * run);
  }

  void join(const Fields& fields) {
    scale = fields.scales[0];
    minimum = fields.offsets[0] ^ kF16SignBit;
    join_six_bit_scales(fields, sub_scales);
    for (int64_t run = 0; run < 4; ++run) join_nibbles<32>(fields.codes + 64 * run, nibbles[run]);
  }
};
static_assert(sizeof(Q4K) == 144);

}  // namespace bitlens::ggml
