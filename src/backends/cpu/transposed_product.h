#pragma once

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/workers.h"

namespace bitlens::cpu {

/// See Backend::project_transposed(). The matrix is decoded a band of rows at a time.
void multiply_transposed(const Tensor& input, const PackedMatrix& matrix, const Tensor& output,
                         Workers& workers);

}  // namespace bitlens::cpu
