#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// IQ3_XXS: 256 vectors of 4, with a sub-scale for each 32 weights.
struct Iq3Xxs {
  static constexpr Layout kLayout =
      signed_grid_layout({kIq3XxsGrid.data(), 4, 8}, 32, {1, 3, 5, 7, 9, 11, 13, 15.5});

  uint16_t scale;
  uint8_t indices[64];
  uint8_t signs_and_sub_scales[8][4];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 64; ++j) fields.indices[j] = indices[j];
    for (int i = 0; i < 8; ++i) split_signs_and_sub_scale(signs_and_sub_scales[i], i, fields);
  }
};
static_assert(sizeof(Iq3Xxs) == 98);

}  // namespace bitlens::ggml
