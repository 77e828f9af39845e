#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

constexpr std::array<float, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};

/// IQ4_NL: 32 weights, each the scale times one of 16 uneven levels.
struct Iq4Nl {
  static constexpr Layout kLayout{.kind = Layout::Kind::codebook,
                                  .dtype = DType::f16,
                                  .bits = 4,
                                  .group = 32,
                                  .codebook = kIq4Levels};

  uint16_t scale;
  uint8_t nibbles[16];

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    split_nibbles<16>(nibbles, fields.codes);
  }
};
static_assert(sizeof(Iq4Nl) == 18);

}  // namespace bitlens::ggml
