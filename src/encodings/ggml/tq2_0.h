#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// TQ2_0: 256 weights of 2 bits, each scale · (code − 1).
struct Tq20 {
  static constexpr Layout kLayout{
      .kind = Layout::Kind::integer, .dtype = DType::f16, .bits = 2, .group = 256, .zero = 1};

  uint8_t pairs[2][32];
  uint16_t scale;

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int64_t half = 0; half < 2; ++half)
      split_bit_pairs(pairs[half], fields.codes + 128 * half);
  }
};
static_assert(sizeof(Tq20) == 66);

}  // namespace bitlens::ggml
