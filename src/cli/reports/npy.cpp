#include "cli/reports/npy.h"

#include <fmt/format.h>

#include "base/arithmetic.h"

namespace bitlens::cli {

// NumPy's format 1.0: a magic string, a 16-bit length, and a dictionary padded to 64 bytes.
std::string npy_header(int64_t rows, int64_t columns) {
  constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
  constexpr int64_t kPrefix = 10;
  std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  const int64_t length = round_up(kPrefix + std::ssize(fields) + 1, 64) - kPrefix;
  fields.resize(static_cast<size_t>(length), ' ');
  fields.back() = '\n';
  return std::string(kMagic) + static_cast<char>(length % 256) + static_cast<char>(length / 256) +
         fields;
}

}  // namespace bitlens::cli
