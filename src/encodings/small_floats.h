#pragma once

#include "encodings/layout.h"

namespace bitlens {

/// Whether any of `count` 8-bit floats, of type `e4m3` or `e8m0`, is NaN.
inline bool has_nan(Layout::SubScale type, const uint8_t* values, int64_t count) {
  const uint8_t sign = type == Layout::SubScale::e4m3 ? 0x80 : 0;
  uint8_t found = 0;  // With no early exit, the loop is vectorized.
  for (int64_t i = 0; i < count; ++i) found |= static_cast<uint8_t>((values[i] | sign) == 0xff);
  return found != 0;
}

}  // namespace bitlens
