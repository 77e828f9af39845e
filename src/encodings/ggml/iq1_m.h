#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// IQ1_M: IQ1_S's vectors, with a shift for each and a sub-scale for each 16 weights.
struct Iq1M {
  static constexpr Layout kLayout = iq1_layout(16);

  uint8_t indices[32];
  uint8_t tops[16];    ///< A nibble a vector: three more bits of its index, and its shift.
  uint16_t scales[4];  ///< Four sub-scales of three bits, then a nibble of the scale.

  void split(const Fields& fields) const {
    fields.scales[0] = 0;
    for (int j = 0; j < 4; ++j) fields.scales[0] |= scales[j] >> 12 << (4 * j);
    for (int j = 0; j < 16; ++j) fields.sub_scales[j] = scales[j / 4] >> (j % 4 * 3) & 7;
    for (int j = 0; j < 32; ++j) fields.indices[j] = indices[j] | field_at<4>(tops, j) << 8;
  }
};
static_assert(sizeof(Iq1M) == 56);

}  // namespace bitlens::ggml
