#pragma once

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// Unquantized row-major `[rows, columns]` elements.
StoredMatrixPtr dense_matrix(FileBytes bytes, DType dtype, int64_t rows, int64_t columns);

/// The values of a matrix that dense_matrix() made, in rows of `columns`, which must divide them.
StoredMatrixPtr reshape_dense(const StoredMatrix& matrix, int64_t columns);

/// The transpose of a matrix that dense_matrix() made; nothing is copied.
StoredMatrixPtr transpose_dense(const StoredMatrix& matrix);

/// The transpose of `count` rows of such a matrix, from `first` on.
StoredMatrixPtr transpose_dense(const StoredMatrix& matrix, int64_t first, int64_t count);

}  // namespace bitlens
