#pragma once

// The 32-weight blocks of llama.cpp's first months. Until GGJT 3, Q4_0, Q4_1 and Q8_0 had f32
// scales. Until GGJT 2, the nibbles of a byte were neighbours.

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// `Scale` is the unsigned integer that holds a scale's bits.
template <class Scale, int kBits, bool kHasOffset, bool kNeighbours>
struct LegacyBlock {
  static constexpr Layout kLayout{.kind = Layout::Kind::integer,
                                  .dtype = sizeof(Scale) == 4 ? DType::f32 : DType::f16,
                                  .bits = kBits,
                                  .group = 32,
                                  .zero = kHasOffset ? 0 : 1 << (kBits - 1),
                                  .has_offset = kHasOffset};

  Scale scale_and_offset[kHasOffset ? 2 : 1];
  uint8_t codes[4 * kBits];  ///< With 5 bits, the fifth bits come first.

  void split(const Fields& fields) const {
    fields.scales[0] = scale_and_offset[0];
    if constexpr (kHasOffset) fields.offsets[0] = scale_and_offset[1];
    const uint8_t* nibbles = codes + sizeof codes - 16;
    if constexpr (kBits == 8) {
      for (int j = 0; j < 32; ++j) fields.codes[j] = codes[j] ^ 128;
    } else if constexpr (kNeighbours) {
      for (int j = 0; j < 32; ++j) fields.codes[j] = field_at<4>(nibbles, j);
    } else {
      split_nibbles<16>(nibbles, fields.codes);
    }
    if constexpr (kBits == 5) add_fifth_bits(codes, fields.codes);
  }
};

}  // namespace bitlens::ggml
