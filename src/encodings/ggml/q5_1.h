#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q5_1: 32 weights, each scale · code + minimum.
struct Q51 {
  static constexpr Layout kLayout{.kind = Layout::Kind::integer,
                                  .dtype = DType::f16,
                                  .bits = 5,
                                  .group = 32,
                                  .has_offset = true};

  uint16_t scale;
  uint16_t minimum;
  uint8_t fifth_bits[4];
  uint8_t nibbles[16];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    fields.offsets[0] = minimum;
    split_nibbles<16>(nibbles, fields.codes);
    add_fifth_bits(fifth_bits, fields.codes);
  }

  void join(const Fields& fields) {
    scale = fields.scales[0];
    minimum = fields.offsets[0];
    join_nibbles<16>(fields.codes, nibbles);
    join_fifth_bits(fields.codes, fifth_bits);
  }
};
static_assert(sizeof(Q51) == 24);

}  // namespace bitlens::ggml
