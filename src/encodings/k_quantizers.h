#pragma once

// The K-quants, of 256 values a block. Each sub-block tries several ways to spread its values over
// the codes, and keeps the one whose weighted least-squares line fits best. The weights and the
// spreads are llama.cpp's, so that the results are too.

#include <span>

#include "encodings/layout.h"

namespace bitlens {

/// Q4_K and Q5_K.
void quantize_offset_block(std::span<const float> values, const Layout& layout,
                           const Fields& fields);

/// Q6_K.
void quantize_centred_block(std::span<const float> values, const Layout& layout,
                            const Fields& fields);

}  // namespace bitlens
