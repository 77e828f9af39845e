#pragma once

#include <string_view>

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// The layout of MLX's mode "mxfp4", "mxfp8" or "nvfp4". Throws for any other.
Layout mlx_float_layout(std::string_view mode);

/// `codes` must hold `[rows, columns]` codes of that mode, and `scales` a byte for each group.
StoredMatrixPtr mlx_float_matrix(std::string_view mode, int64_t rows, int64_t columns,
                                 FileBytes codes, FileBytes scales);

}  // namespace bitlens
