#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// MXFP4: 32 weights, each a power of two times a 4-bit float.
struct Mxfp4 {
  static constexpr Layout kLayout = fp4_layout(Layout::SubScale::e8m0);
  static constexpr int kColumns = 32;

  uint8_t exponent;
  uint8_t nibbles[16];

  void split(const Fields& fields) const {
    constexpr uint16_t kF16One = 0x3c00;
    fields.scales[0] = kF16One;
    fields.sub_scales[0] = exponent;
    split_nibbles<16>(nibbles, fields.codes);
  }
};
static_assert(sizeof(Mxfp4) == 17);

/// MXFP4 as Ollama first stored it, where a byte holds two neighbouring weights.
struct PairedMxfp4 {
  static constexpr Layout kLayout = Mxfp4::kLayout;
  static constexpr int kColumns = Mxfp4::kColumns;

  Mxfp4 block;

  void split(const Fields& fields) const {
    block.split(fields);
    for (int column = 0; column < kColumns; ++column)
      fields.codes[column] = (block.nibbles[column / 2] >> (column % 2 * 4)) & 15;
  }
};

}  // namespace bitlens::ggml
