#pragma once

#include "encodings/ggml/iq4_nl.h"

namespace bitlens::ggml {

/// IQ4_XS: 256 weights in sub-blocks of 32, each scale · (sub_scale − 32) · a level of IQ4_NL.
struct Iq4Xs {
  static constexpr Layout kLayout{.kind = Layout::Kind::codebook,
                                  .dtype = DType::f16,
                                  .bits = 4,
                                  .group = 256,
                                  .sub_group = 32,
                                  .sub_bits = 6,
                                  .sub_zero = 32,
                                  .codebook = kIq4Levels};

  uint16_t scale;
  uint8_t sub_scale_tops[2];
  uint8_t sub_scale_nibbles[4];
  uint8_t nibbles[8][16];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int64_t j = 0; j < 8; ++j) {
      fields.sub_scales[j] = field_at<4>(sub_scale_nibbles, j) | field_at<2>(sub_scale_tops, j)
                                                                     << 4;
      split_nibbles<16>(nibbles[j], fields.codes + 32 * j);
    }
  }
};
static_assert(sizeof(Iq4Xs) == 136);

}  // namespace bitlens::ggml
