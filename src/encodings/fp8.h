#pragma once

#include <string>

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// The weights that share one scale. Those at a matrix's edges may be short.
struct ScaleBlock {
  int64_t rows = 0;
  int64_t columns = 0;
};

/// The tensors of one module. Their sizes must agree with the other members.
struct Fp8Parts {
  std::string name;  ///< For messages.
  int64_t rows = 0;
  int64_t columns = 0;
  ScaleBlock block;
  FileBytes codes;   ///< `[rows, columns]` of E4M3.
  FileBytes scales;  ///< One for each block, row-major.
  DType scale_dtype = DType::f32;
};

/// Throws unless a block spans whole rows, or a power of two of columns from 32 up. Reading a row
/// throws if it has a NaN code or a scale that is not finite.
StoredMatrixPtr fp8_matrix(Fp8Parts parts);

}  // namespace bitlens
