#pragma once

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// The three tensors of an MLX affine module. Their sizes must agree with the other members.
struct MlxAffineParts {
  int64_t rows = 0;
  int64_t columns = 0;
  int bits = 0;
  int group = 0;
  DType scale_dtype = DType::f16;
  FileBytes codes;   ///< `[rows, columns·bits/8]`
  FileBytes scales;  ///< `[rows, columns/group]`
  FileBytes biases;  ///< `[rows, columns/group]`
};

/// Throws for a bit width or group size that MLX does not have.
void check_mlx_affine(int64_t bits, int64_t group);

Layout mlx_affine_layout(int bits, int group, DType scale_dtype);
std::string mlx_affine_name(int bits, int group);

StoredMatrixPtr mlx_affine_matrix(MlxAffineParts parts);

}  // namespace bitlens
