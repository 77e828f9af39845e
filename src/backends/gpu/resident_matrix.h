#pragma once

// How a GPU holds a matrix: a MatrixHeader, its codebook and any order of columns, and then one row
// after another.
//
// A dense row is its elements. A quantized one has up to four little-endian streams:
//
//   codes     `bits` for each column
//   scales    each group's scale, and then its offset, as stored
//   subs      each sub-group's sub-scale, and then its sub-offset; or each group's zero point
//   indices   into a grid
//
// A stream starts on a word. A row is padded to whole runs, and to 16 bytes.

#include "backends/gpu/stream.h"
#include "backends/operations.h"
#include "base/thread_pool.h"
#include "encodings/stored_matrix.h"

namespace bitlens::gpu {

class ResidentMatrix final : public Matrix {
 public:
  /// Moves the fields of `stored` into place. No weight is decoded. One with an opaque layout stays
  /// on the host, as does one that no buffer can hold, if it `may_stay`.
  ResidentMatrix(const StoredMatrixPtr& stored, Stream& stream, ThreadPool& pool,
                 bool may_stay = true);

  uint64_t bytes() const override { return bytes_; }

  /// Null if it is on the device.
  const StoredMatrix* on_host() const { return on_host_.get(); }

  /// 0 if it is on the host.
  Address header() const { return address_of(memory_.get()); }

  /// The host's copy of that.
  const MatrixHeader& fields() const { return fields_; }

  /// The values of one on the host as a dense matrix, to be held only while it is used.
  std::unique_ptr<ResidentMatrix> decoded(Stream& stream, ThreadPool& pool) const;

 private:
  Memory memory_;
  MatrixHeader fields_{};
  uint64_t bytes_ = 0;
  StoredMatrixPtr on_host_;
};

inline const ResidentMatrix& resident(const Matrix& matrix) {
  return static_cast<const ResidentMatrix&>(matrix);
}

}  // namespace bitlens::gpu
