#include "encodings/stored_matrix.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace bitlens {
namespace {

class SelectedRows final : public StoredMatrix {
 public:
  /// With no `order`, the rows are consecutive from `first` on.
  SelectedRows(StoredMatrixPtr matrix, int64_t first, int64_t count, std::vector<int64_t> order)
      : StoredMatrix({.rows = count,
                      .columns = matrix->columns(),
                      .encoding = matrix->encoding(),
                      .bytes = matrix->bytes() * count / matrix->rows(),
                      .layout = matrix->layout()}),
        matrix_(std::move(matrix)),
        first_(first),
        order_(std::move(order)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    matrix_->split_row(source(row), fields);
  }

  void decode_row(int64_t row, float* values) const override {
    matrix_->decode_row(source(row), values);
  }

  const std::vector<int32_t>* column_order() const override { return matrix_->column_order(); }

  void evict() const override { matrix_->evict(); }

 private:
  int64_t source(int64_t row) const { return order_.empty() ? first_ + row : order_[row]; }

  StoredMatrixPtr matrix_;
  int64_t first_;
  std::vector<int64_t> order_;
};

class StackedRows final : public StoredMatrix {
 public:
  StackedRows(Description whole, std::vector<StoredMatrixPtr> matrices)
      : StoredMatrix(std::move(whole)), matrices_(std::move(matrices)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    auto matrix = matrices_.begin();
    while (row >= (*matrix)->rows()) row -= (*matrix++)->rows();
    (*matrix)->split_row(row, fields);
  }

  void evict() const override {
    for (const StoredMatrixPtr& matrix : matrices_) matrix->evict();
  }

 private:
  std::vector<StoredMatrixPtr> matrices_;
};

class Reshaped final : public StoredMatrix {
 public:
  Reshaped(StoredMatrixPtr matrix, int64_t columns)
      : StoredMatrix({matrix->rows() * matrix->columns() / columns, columns, matrix->encoding(),
                      matrix->bytes()}),
        matrix_(std::move(matrix)) {}

  void split_row(int64_t /*row*/, const Fields& /*fields*/) const override {}

  void decode_row(int64_t row, float* values) const override {
    const int64_t width = matrix_->columns();
    std::vector<float> stored(width);
    for (int64_t done = 0; done < columns();) {
      const int64_t element = row * columns() + done;
      const int64_t count = std::min(width - element % width, columns() - done);
      matrix_->decode_row(element / width, stored.data());
      std::copy_n(&stored[element % width], count, values + done);
      done += count;
    }
  }

  void evict() const override { matrix_->evict(); }

 private:
  StoredMatrixPtr matrix_;
};

}  // namespace

void StoredMatrix::decode_row(int64_t row, float* values) const {
  FieldBuffer buffer(columns());
  split_row(row, buffer.fields());
  decode_fields(layout(), buffer.fields(), columns(), values);
}

std::vector<float> StoredMatrix::decode() const {
  std::vector<float> values(rows() * columns());
  for (int64_t row = 0; row < rows(); ++row) decode_row(row, &values[row * columns()]);
  return values;
}

StoredMatrixPtr select_rows(StoredMatrixPtr matrix, std::vector<int64_t> order) {
  const int64_t count = std::ssize(order);
  return std::make_shared<SelectedRows>(std::move(matrix), 0, count, std::move(order));
}

StoredMatrixPtr slice_rows(StoredMatrixPtr matrix, int64_t first, int64_t count) {
  return std::make_shared<SelectedRows>(std::move(matrix), first, count, std::vector<int64_t>());
}

StoredMatrixPtr stack_rows(std::vector<StoredMatrixPtr> matrices) {
  const StoredMatrix& first = *matrices.front();
  StoredMatrix::Description whole{0, first.columns(), first.encoding(), 0, first.layout()};
  for (const StoredMatrixPtr& matrix : matrices) {
    if (matrix->encoding() != whole.encoding)
      fail("one tensor cannot hold both {} and {}", whole.encoding, matrix->encoding());
    whole.rows += matrix->rows();
    whole.bytes += matrix->bytes();
  }
  return std::make_shared<StackedRows>(std::move(whole), std::move(matrices));
}

StoredMatrixPtr reshape(StoredMatrixPtr matrix, int64_t columns) {
  return std::make_shared<Reshaped>(std::move(matrix), columns);
}

std::string describe_encoding(const StoredMatrix& matrix) {
  const Layout& layout = matrix.layout();
  if (!matrix.is_quantized()) {
    return fmt::format("{} ({} bits, no groups)", matrix.encoding(), 8 * size_of(layout.dtype));
  }
  const int group = layout.sub_group > 0 ? layout.sub_group : layout.group;
  if (group == 0 || group == kWholeRow || layout.grid.width > 0) return matrix.encoding();
  return fmt::format("{} ({} bits, group {})", matrix.encoding(), layout.bits, group);
}

}  // namespace bitlens
