#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q2_0: 64 weights, each scale · (code − 1).
struct Q20 {
  static constexpr Layout kLayout{
      .kind = Layout::Kind::integer, .dtype = DType::f16, .bits = 2, .group = 64, .zero = 1};

  uint16_t scale;
  uint8_t pairs[16];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 64; ++j) fields.codes[j] = field_at<2>(pairs, j);
  }
};
static_assert(sizeof(Q20) == 18);

}  // namespace bitlens::ggml
