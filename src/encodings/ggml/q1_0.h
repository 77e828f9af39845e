#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// Q1_0: 128 weights, each plus or minus the scale.
struct Q10 {
  static constexpr Layout kLayout{.kind = Layout::Kind::codebook,
                                  .dtype = DType::f16,
                                  .bits = 1,
                                  .group = 128,
                                  .codebook = {-1, 1}};

  uint16_t scale;
  uint8_t bits[16];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    for (int64_t j = 0; j < 16; ++j) split_bits(bits[j], fields.codes + 8 * j);
  }
};
static_assert(sizeof(Q10) == 18);

}  // namespace bitlens::ggml
