#include "backends/shape_checks.h"

#include "base/error.h"

namespace bitlens {

void check_head_shape(const Tensor& input, const Matrix& weights, const Tensor& output,
                      int64_t heads) {
  const int64_t width = output.columns / heads;
  if (weights.columns() != input.columns || output.rows * heads != input.rows || width == 0 ||
      width * heads != output.columns || weights.rows() % width != 0 ||
      output.columns % weights.rows() != 0) {
    fail("cannot project {} heads of [{}, {}] by [{}, {}] into [{}, {}]", heads, input.rows,
         input.columns, weights.rows(), weights.columns(), output.rows, output.columns);
  }
}

void check_each_head_shape(const Tensor& input, const Matrix& matrix, const Tensor& output) {
  const int64_t heads = input.rows > 0 ? output.rows / input.rows : 0;
  if (matrix.columns() != input.columns || matrix.rows() != output.columns || heads == 0 ||
      heads * input.rows != output.rows || input.columns % heads != 0) {
    fail("cannot project the heads of [{}, {}] by [{}, {}] into [{}, {}]", input.rows,
         input.columns, matrix.rows(), matrix.columns(), output.rows, output.columns);
  }
}

void check_transposed_shape(const Tensor& input, const Matrix& matrix, const Tensor& output) {
  const int64_t heads = input.rows > 0 ? output.rows / input.rows : 1;
  if (matrix.rows() != input.columns || matrix.columns() != output.columns || heads == 0 ||
      heads * input.rows != output.rows || input.columns % heads != 0) {
    fail("cannot multiply [{}, {}] by [{}, {}] into [{}, {}]", input.rows, input.columns,
         matrix.rows(), matrix.columns(), output.rows, output.columns);
  }
}

}  // namespace bitlens
