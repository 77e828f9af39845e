#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q5_K: Q4_K with a fifth bit for each code.
struct Q5K {
  static constexpr Layout kLayout{.kind = Layout::Kind::integer,
                                  .dtype = DType::f16,
                                  .bits = 5,
                                  .group = 256,
                                  .has_offset = true,
                                  .sub_group = 32,
                                  .sub_bits = 6};

  uint16_t scale;
  uint16_t minimum;
  uint8_t sub_scales[12];
  uint8_t fifth_bits[32];  ///< Bit s of byte j belongs to weight j of sub-block s.
  uint8_t nibbles[4][32];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    fields.offsets[0] = minimum ^ kF16SignBit;
    split_six_bit_scales(sub_scales, fields);
    for (int64_t run = 0; run < 4; ++run) split_nibbles<32>(nibbles[run], fields.codes + 64 * run);
    uint8_t* __restrict codes = fields.codes;
    for (int sub_block = 0; sub_block < 8; ++sub_block) {
      const uint8_t bit = 1 << sub_block;
      for (int j = 0; j < 32; ++j) codes[32 * sub_block + j] |= (fifth_bits[j] & bit) != 0 ? 16 : 0;
    }
  }

  void join(const Fields& fields) {
    scale = fields.scales[0];
    minimum = fields.offsets[0] ^ kF16SignBit;
    join_six_bit_scales(fields, sub_scales);
    for (int64_t run = 0; run < 4; ++run) join_nibbles<32>(fields.codes + 64 * run, nibbles[run]);
    for (int i = 0; i < 256; ++i) fifth_bits[i % 32] |= (fields.codes[i] >> 4) << (i / 32);
  }
};
static_assert(sizeof(Q5K) == 176);

}  // namespace bitlens::ggml
