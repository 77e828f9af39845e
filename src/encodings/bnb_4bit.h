#pragma once

#include <optional>

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// The tensors of a bitsandbytes 4-bit module. Their sizes must agree with the other members.
struct Bnb4BitParts {
  /// Double quantization: the block scales are themselves 8-bit codes.
  struct Nested {
    int64_t block = 0;  ///< Block scales per entry of `scales`.
    float offset = 0;
    FileBytes scales;    ///< f32
    FileBytes codebook;  ///< f32 `[256]`
  };

  int64_t rows = 0;
  int64_t columns = 0;
  std::string type;  ///< "nf4" or "fp4".
  int block = 0;
  FileBytes codes;
  FileBytes scales;    ///< One a block: f32, or u8 if `nested`.
  FileBytes codebook;  ///< f32 `[16]`
  std::optional<Nested> nested;
};

StoredMatrixPtr bnb_4bit_matrix(Bnb4BitParts parts);

}  // namespace bitlens
