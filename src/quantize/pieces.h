#pragma once

#include <functional>

#include "base/os/staged_file.h"
#include "base/thread_pool.h"
#include "bitlens/quantize.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// One tensor of a file that is being written.
struct OutputTensor {
  std::string name;
  std::string type;            ///< As the container spells it.
  std::vector<int64_t> shape;  ///< Row-major.
  int64_t row_bytes = 0;       ///< What each row of its piece adds to it.
  std::function<void(const Fields& row, std::byte* bytes)> pack;
  uint64_t offset = 0;  ///< In the file, once the container has placed it.
};

/// The tensors that are made from the rows of one matrix.
struct Piece {
  /// A tensor that is `matrix` as it is stored, which must be unquantized.
  static Piece dense(std::string name, std::vector<int64_t> shape, StoredMatrixPtr matrix);
  /// A tensor of a matrix in one of ggml's quantized types.
  static Piece ggml_blocks(const std::string& name, const std::vector<int64_t>& shape,
                           const StoredMatrixPtr& matrix);
  static Piece constant(std::string name, std::string type, std::vector<int64_t> shape,
                        std::string bytes);
  static Piece floats(std::string name, std::vector<int64_t> shape, std::span<const float> values);

  int64_t rows() const { return matrix ? matrix->rows() : 1; }
  int64_t weights() const { return matrix ? matrix->rows() * matrix->columns() : 0; }
  uint64_t bytes() const;

  StoredMatrixPtr matrix;  ///< Null for a constant, which is one row.
  std::vector<OutputTensor> tensors;
};

// Ways to fill in OutputTensor::pack.

/// The bit patterns of a row's scales or offsets.
std::function<void(const Fields&, std::byte*)> pack_patterns(uint32_t* Fields::*field,
                                                             int64_t count, DType dtype);

/// Codes as a little-endian bit stream.
std::function<void(const Fields&, std::byte*)> pack_bit_stream(int64_t count, int bits);

/// Two codes to a byte, the first in the high nibble.
std::function<void(const Fields&, std::byte*)> pack_high_nibble_first(int64_t count);

/// Writes the data of pieces on several threads, and reports the progress.
class PieceWriter {
 public:
  PieceWriter(std::span<const Piece> all, const QuantizeOptions& options);

  void write(const Piece& piece, const StagedFile& file);

  QuantizeResult totals(std::string format) const { return {std::move(format), bytes_, weights_}; }

 private:
  const QuantizeOptions& options_;
  ThreadPool pool_;
  uint64_t bytes_ = 0;
  int64_t weights_ = 0;
  int64_t done_ = 0;
};

}  // namespace bitlens
