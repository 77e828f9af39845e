#pragma once

#include "encodings/ggml/grids.h"

namespace bitlens::ggml {

/// TQ1_0: 256 weights, each scale · (trit − 1). A byte is a base-3 fraction of five trits. Two bits
/// a trit would take a fifth more memory, so eight at a time become a 13-bit index.
struct Tq10 {
  static constexpr Layout kLayout{.kind = Layout::Kind::codebook,
                                  .dtype = DType::f16,
                                  .group = 256,
                                  .codebook = {-1, 0, 1},
                                  .grid = {kTritGrid.data(), 8, 13}};

  uint8_t fractions[52];
  uint16_t scale;

  void split(const Fields& fields) const {
    fields.scales[0] = scale;
    uint8_t trits[256];
    split_trits<32, 5>(fractions, trits);
    split_trits<16, 5>(fractions + 32, trits + 160);
    split_trits<4, 4>(fractions + 48, trits + 240);
    for (int vector = 0; vector < 32; ++vector) {
      int index = 0;
      for (int j = 7; j >= 0; --j) index = 3 * index + trits[8 * vector + j];
      fields.indices[vector] = index;
    }
  }

  /// Digit d of byte j is trit d · kBytes + j.
  template <int kBytes, int kDigits>
  static void split_trits(const uint8_t* bytes, uint8_t* trits) {
    for (int j = 0; j < kBytes; ++j) {
      int tripled = 3 * bytes[j];
      for (int digit = 0; digit < kDigits; ++digit, tripled = 3 * (tripled & 255)) {
        trits[digit * kBytes + j] = tripled >> 8;
      }
    }
  }
};
static_assert(sizeof(Tq10) == 54);

}  // namespace bitlens::ggml
