#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q8_1: Q8_0, with a sum that only dot products with it need.
struct Q81 {
  static constexpr Layout kLayout{
      .kind = Layout::Kind::integer, .dtype = DType::f16, .bits = 8, .group = 32, .zero = 128};

  uint16_t scale;
  uint16_t sum;
  int8_t values[32];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 32; ++j) fields.codes[j] = values[j] + kLayout.zero;
  }
};
static_assert(sizeof(Q81) == 36);

}  // namespace bitlens::ggml
