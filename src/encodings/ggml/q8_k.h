#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q8_K: 256 weights, each an f32 scale times a signed byte.
struct Q8K {
  static constexpr Layout kLayout{
      .kind = Layout::Kind::integer, .dtype = DType::f32, .bits = 8, .group = 256, .zero = 128};

  uint32_t scale;
  int8_t values[256];
  int16_t sums[16];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 256; ++j) fields.codes[j] = values[j] + kLayout.zero;
  }
};
static_assert(sizeof(Q8K) == 292);

}  // namespace bitlens::ggml
