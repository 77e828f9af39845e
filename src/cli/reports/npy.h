#pragma once

#include <cstdint>
#include <string>

namespace bitlens::cli {

/// What comes before the values in a .npy file of f32 `[rows, columns]`.
std::string npy_header(int64_t rows, int64_t columns);

}  // namespace bitlens::cli
