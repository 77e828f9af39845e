#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q4_0: 32 weights, each scale · (code − 8).
struct Q40 {
  static constexpr Layout kLayout{
      .kind = Layout::Kind::integer, .dtype = DType::f16, .bits = 4, .group = 32, .zero = 8};

  uint16_t scale;
  uint8_t nibbles[16];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    split_nibbles<16>(nibbles, fields.codes);
  }

  void join(const Fields& fields) {
    scale = fields.scales[0];
    join_nibbles<16>(fields.codes, nibbles);
  }
};
static_assert(sizeof(Q40) == 18);

}  // namespace bitlens::ggml
