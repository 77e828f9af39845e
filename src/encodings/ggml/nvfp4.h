#pragma once

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

/// NVFP4: 64 weights in sub-blocks of 16, each an unsigned 8-bit float times a 4-bit one.
struct Nvfp4 {
  static constexpr Layout kLayout = fp4_layout(Layout::SubScale::e4m3);
  static constexpr int kColumns = 64;

  uint8_t sub_scales[4];
  uint8_t nibbles[4][8];

  void split(const Fields& fields) const {
    constexpr uint32_t kF32One = 0x3f800000;
    fields.scales[0] = kF32One;
    for (int64_t j = 0; j < 4; ++j) {
      fields.sub_scales[j] =
          sub_scales[j] == 127 ? 0 : sub_scales[j] & 127;  // ggml reads NaN as 0.
      split_nibbles<8>(nibbles[j], fields.codes + 16 * j);
    }
  }
};
static_assert(sizeof(Nvfp4) == 36);

}  // namespace bitlens::ggml
