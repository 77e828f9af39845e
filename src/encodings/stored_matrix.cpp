#include "encodings/stored_matrix.h"

#include <fmt/core.h>

namespace bitlens {
namespace {

class SelectedRows final : public StoredMatrix {
 public:
  SelectedRows(StoredMatrixPtr matrix, std::vector<int64_t> order)
      : StoredMatrix({.rows = std::ssize(order),
                      .columns = matrix->columns(),
                      .encoding = matrix->encoding(),
                      .bytes = matrix->bytes() * order.size() / matrix->rows(),
                      .layout = matrix->layout()}),
        matrix_(std::move(matrix)),
        order_(std::move(order)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    matrix_->split_row(order_[row], fields);
  }

  void decode_row(int64_t row, float* values) const override {
    matrix_->decode_row(order_[row], values);
  }

  void evict() const override { matrix_->evict(); }

 private:
  StoredMatrixPtr matrix_;
  std::vector<int64_t> order_;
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
  return std::make_shared<SelectedRows>(std::move(matrix), std::move(order));
}

std::string describe_encoding(const StoredMatrix& matrix) {
  const Layout& layout = matrix.layout();
  if (!matrix.is_quantized()) {
    return fmt::format("{} ({} bits, no groups)", matrix.encoding(), 8 * size_of(layout.dtype));
  }
  const int group = layout.sub_group > 0 ? layout.sub_group : layout.group;
  return fmt::format("{} ({} bits, group {})", matrix.encoding(), layout.bits, group);
}

}  // namespace bitlens
