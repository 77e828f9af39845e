#pragma once

// Views that quantize an unquantized matrix as its rows are read, rounding as the format's own
// tool does. The source's columns must be a multiple of the group size.

#include "encodings/stored_matrix.h"

namespace bitlens {

/// llama.cpp's Q4_0 and Q8_0, in groups of 32.
StoredMatrixPtr quantize_q4_0(StoredMatrixPtr source);
StoredMatrixPtr quantize_q8_0(StoredMatrixPtr source);

/// bitsandbytes' NF4, in groups of 64.
StoredMatrixPtr quantize_nf4(StoredMatrixPtr source);

/// MLX's affine encoding, with scales of the source's type.
StoredMatrixPtr quantize_affine(StoredMatrixPtr source, int bits, int group);

}  // namespace bitlens
