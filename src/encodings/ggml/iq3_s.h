#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// IQ3_S: 512 vectors of 4, with a sub-scale for each 32 weights.
struct Iq3S {
  static constexpr Layout kLayout =
      signed_grid_layout({kIq3SGrid.data(), 4, 9}, 32, {1, 3, 5, 7, 9, 11, 13, 15});

  uint16_t scale;
  uint8_t indices[64];
  uint8_t index_tops[8];
  uint8_t signs[32];
  uint8_t sub_scales[4];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int j = 0; j < 8; ++j) fields.sub_scales[j] = field_at<4>(sub_scales, j);
    for (int j = 0; j < 64; ++j) fields.indices[j] = indices[j] | field_at<1>(index_tops, j) << 8;
    for (int64_t j = 0; j < 32; ++j) split_bits(signs[j], fields.codes + 8 * j);
  }
};
static_assert(sizeof(Iq3S) == 110);

}  // namespace bitlens::ggml
