#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// IQ2_XS: 512 vectors of 8, with a sub-scale for each 16 weights.
struct Iq2Xs {
  static constexpr Layout kLayout =
      signed_grid_layout({kIq2XsGrid.data(), 8, 9}, 16, kIq2Magnitudes);

  uint16_t scale;
  uint16_t vectors[32];  ///< Nine bits of index, then seven of signs.
  uint8_t sub_scales[8];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 16; ++j) fields.sub_scales[j] = field_at<4>(sub_scales, j);
    for (int64_t j = 0; j < 32; ++j) {
      fields.indices[j] = vectors[j] & 511;
      split_even_signs(vectors[j] >> 9, fields.codes + 8 * j);
    }
  }
};
static_assert(sizeof(Iq2Xs) == 74);

}  // namespace bitlens::ggml
