#pragma once

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// `codes` must hold `[rows, columns]` signed bytes, and `ranges` an f32 for each row.
StoredMatrixPtr bnb_int8_matrix(int64_t rows, int64_t columns, FileBytes codes, FileBytes ranges);

}  // namespace bitlens
