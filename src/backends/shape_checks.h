#pragma once

// What every back end requires of the tensors of a product. These throw if that does not hold.

#include "backends/operations.h"

namespace bitlens {

/// See Projection::heads.
void check_head_shape(const Tensor& input, const Matrix& weights, const Tensor& output,
                      int64_t heads);

/// See Backend::project_each_head().
void check_each_head_shape(const Tensor& input, const Matrix& matrix, const Tensor& output);

/// See Backend::project_transposed().
void check_transposed_shape(const Tensor& input, const Matrix& matrix, const Tensor& output);

}  // namespace bitlens
