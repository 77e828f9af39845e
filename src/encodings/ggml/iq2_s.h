#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// IQ2_S: 1,024 vectors of 8, with a sub-scale for each 16 weights.
struct Iq2S {
  static constexpr Layout kLayout =
      signed_grid_layout({kIq2SGrid.data(), 8, 10}, 16, kIq2Magnitudes);

  uint16_t scale;
  uint8_t indices[32];
  uint8_t signs[32];
  uint8_t index_tops[8];
  uint8_t sub_scales[8];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 16; ++j) fields.sub_scales[j] = field_at<4>(sub_scales, j);
    for (int64_t j = 0; j < 32; ++j) {
      fields.indices[j] = indices[j] | field_at<2>(index_tops, j) << 8;
      split_bits(signs[j], fields.codes + 8 * j);
    }
  }
};
static_assert(sizeof(Iq2S) == 82);

}  // namespace bitlens::ggml
