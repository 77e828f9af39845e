#include "encodings/dense.h"

#include <cstring>

#include "base/error.h"

namespace bitlens {
namespace {

const char* dense_name(DType dtype) {
  if (dtype == DType::f32) return "F32";
  return dtype == DType::bf16 ? "BF16" : "F16";
}

class DenseMatrix final : public StoredMatrix {
 public:
  DenseMatrix(FileBytes bytes, DType dtype, int64_t rows, int64_t columns, bool column_major)
      : StoredMatrix({rows,
                      columns,
                      dense_name(dtype),
                      bytes.size(),
                      {.kind = Layout::Kind::dense, .dtype = dtype}}),
        bytes_(std::move(bytes)),
        column_major_(column_major) {}

  void split_row(int64_t row, const Fields& fields) const override {
    const int size = size_of(layout().dtype);
    if (!column_major_) {
      std::memcpy(fields.codes, bytes_.data() + row * columns() * size, columns() * size);
    } else if (size == 4) {
      gather_row<4>(row, fields.codes);
    } else {
      gather_row<2>(row, fields.codes);
    }
  }

  void evict() const override { bytes_.evict(); }

  StoredMatrixPtr transposed(int64_t first, int64_t count) const {
    const int64_t row_bytes = columns() * size_of(layout().dtype);
    FileBytes bytes = bytes_.slice(first * row_bytes, count * row_bytes, "its rows");
    return std::make_shared<DenseMatrix>(std::move(bytes), layout().dtype, columns(), count, true);
  }

  StoredMatrixPtr with_columns(int64_t count) const {
    return dense_matrix(bytes_, layout().dtype, rows() * columns() / count, count);
  }

  bool is_row_major() const { return !column_major_; }

 private:
  template <int kSize>
  void gather_row(int64_t row, uint8_t* to) const {
    for (int64_t column = 0; column < columns(); ++column) {
      std::memcpy(to + column * kSize, bytes_.data() + (column * rows() + row) * kSize, kSize);
    }
  }

  FileBytes bytes_;
  bool column_major_;
};

}  // namespace

StoredMatrixPtr dense_matrix(FileBytes bytes, DType dtype, int64_t rows, int64_t columns) {
  return std::make_shared<DenseMatrix>(std::move(bytes), dtype, rows, columns, false);
}

StoredMatrixPtr reshape_dense(const StoredMatrix& matrix, int64_t columns) {
  const auto* dense = dynamic_cast<const DenseMatrix*>(&matrix);
  if (dense == nullptr || !dense->is_row_major())
    fail("cannot reshape a matrix stored as {}", matrix.encoding());
  return dense->with_columns(columns);
}

StoredMatrixPtr transpose_dense(const StoredMatrix& matrix) {
  return transpose_dense(matrix, 0, matrix.rows());
}

StoredMatrixPtr transpose_dense(const StoredMatrix& matrix, int64_t first, int64_t count) {
  const auto* dense = dynamic_cast<const DenseMatrix*>(&matrix);
  if (dense == nullptr || !dense->is_row_major())
    fail("cannot transpose a matrix stored as {}", matrix.encoding());
  return dense->transposed(first, count);
}

}  // namespace bitlens
