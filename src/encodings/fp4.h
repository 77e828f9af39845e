#pragma once

#include <string>

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// The tensors of one module. Their sizes must agree with the other members.
struct Fp4Parts {
  std::string name;  ///< For messages.
  int64_t rows = 0;
  int64_t columns = 0;
  FileBytes codes;  ///< `[rows, columns / 2]` bytes, each two neighbours with the low nibble first.
  FileBytes scales;  ///< An 8-bit float for each group.
  float global_scale = 1;
};

/// Groups of 32 with an E8M0 scale each, and no global scale. Reading a row throws if it has a NaN.
StoredMatrixPtr mxfp4_matrix(Fp4Parts parts);

/// Groups of 16 with an E4M3 scale each. Reading a row throws if a scale is not finite.
StoredMatrixPtr nvfp4_matrix(Fp4Parts parts);

}  // namespace bitlens
