#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q8_0: 32 weights, each scale · a signed byte.
struct Q80 {
  static constexpr Layout kLayout{
      .kind = Layout::Kind::integer, .dtype = DType::f16, .bits = 8, .group = 32, .zero = 128};

  uint16_t scale;
  int8_t levels[32];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 32; ++j) fields.codes[j] = levels[j] + kLayout.zero;
  }

  void join(const Fields& fields) {
    scale = fields.scales[0];
    for (int j = 0; j < 32; ++j) levels[j] = static_cast<int8_t>(fields.codes[j] - kLayout.zero);
  }
};
static_assert(sizeof(Q80) == 34);

}  // namespace bitlens::ggml
