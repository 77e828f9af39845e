#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// IQ2_XXS: 256 vectors of 8, with a sub-scale for each 32 weights.
struct Iq2Xxs {
  static constexpr Layout kLayout =
      signed_grid_layout({kIq2XxsGrid.data(), 8, 8}, 32, kIq2Magnitudes);

  uint16_t scale;
  struct {
    uint8_t indices[4];
    uint8_t signs_and_sub_scale[4];
  } sub_blocks[8];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int64_t i = 0; i < 8; ++i) {
      for (int j = 0; j < 4; ++j) fields.indices[4 * i + j] = sub_blocks[i].indices[j];
      split_signs_and_sub_scale(sub_blocks[i].signs_and_sub_scale, i, fields);
    }
  }
};
static_assert(sizeof(Iq2Xxs) == 66);

}  // namespace bitlens::ggml
