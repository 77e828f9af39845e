#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// IQ1_S: 2,048 vectors of 8, with a sub-scale and a shift for each 32 weights.
struct Iq1S {
  static constexpr Layout kLayout = iq1_layout(32);

  uint16_t scale;
  uint8_t indices[32];
  uint16_t
      tops[8];  ///< Three more bits of each of four indices, three of sub-scale, and the shift.

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 8; ++j) fields.sub_scales[j] = tops[j] >> 12 & 7;
    for (int j = 0; j < 32; ++j) {
      const int top = tops[j / 4];
      fields.indices[j] = indices[j] | (top >> (j % 4 * 3) & 7) << 8 | top >> 15 << 11;
    }
  }
};
static_assert(sizeof(Iq1S) == 50);

}  // namespace bitlens::ggml
