// Copies, fused products and attention, for a device that has only the core.

#include <numeric>

#include "backends/shape_checks.h"
#include "backends/tensors.h"

namespace bitlens {
namespace {

Tensor part_of_row(const Tensor& tensor, int64_t row, int64_t first, int64_t count) {
  return {tensor.at(row, first), tensor.dtype, 1, count};
}

std::vector<float> decode_row(Backend& backend, const Matrix& matrix, Token row) {
  const DeviceTensor decoded(backend, DType::f32, 1, matrix.columns());
  backend.embed(matrix, {&row, 1}, decoded);
  return read_to_host(backend, decoded);
}

/// Multiplies each head's input by all the rows, and keeps those of that head.
void multiply_by_head(Backend& backend, const Tensor& input, const Plane& plane,
                      const Projection& projection) {
  const Tensor& output = plane.output;
  const int64_t heads = projection.heads;
  check_head_shape(input, *plane.weights, output, heads);
  const DeviceTensor all(backend, output.dtype, input.rows, plane.weights->rows());
  backend.multiply(input, {plane.weights, plane.bias, all}, projection.needs_fine_input);
  const int64_t width = output.columns / heads;
  const int64_t group = output.columns / all.columns;
  for (int64_t row = 0; row < all.rows; ++row) {
    backend.copy(part_of_row(all, row, row % heads / group * width, width),
                 part_of_row(output, row / heads, row % heads * width, width));
  }
}

}  // namespace

void Backend::copy_columns(const Tensor& from, int64_t first, const Tensor& to) {
  for (int64_t row = 0; row < to.rows; ++row)
    copy(part_of_row(from, row, first, to.columns), to.slice(row, 1));
}

void Backend::insert_columns(const Tensor& from, const Tensor& to, int64_t first) {
  for (int64_t row = 0; row < from.rows; ++row)
    copy(from.slice(row, 1), part_of_row(to, row, first, from.columns));
}

void Backend::repeat_rows(const Tensor& from, const Tensor& to) {
  for (int64_t row = 0; row < to.rows; ++row)
    copy(from.slice(row / (to.rows / from.rows), 1), to.slice(row, 1));
}

void Backend::scale_rows(const Tensor& values, const Tensor& factors) {
  if (values.rows == 0) return;
  const DeviceTensor spread(*this, DType::f32, values.rows, values.columns);
  repeat_rows(factors, spread.with_columns(1));
  activate(Nonlinearity::identity, values, &spread);
}

void Backend::clamp(const Tensor& values, float low, float high) {
  constexpr int64_t kValuesPerCopy = 1 << 16;
  const int64_t rows = std::max<int64_t>(kValuesPerCopy / values.columns, 1);
  for (int64_t first = 0; first < values.rows; first += rows) {
    const Tensor part = values.slice(first, std::min(rows, values.rows - first));
    std::vector<float> all = read_to_host(*this, part);
    for (float& value : all) value = std::min(std::max(value, low), high);
    write(all.data(), part);
  }
}

void Backend::project(const Projection& projection) {
  Tensor input = projection.input;
  DeviceTensor normalized;
  if (projection.norm != nullptr) {
    normalized = DeviceTensor(*this, projection.dtype, input.rows, input.columns);
    normalize(input, *projection.norm, nullptr, normalized);
    input = normalized;
  }

  const bool activates = projection.finish == Finish::activate;
  std::vector<DeviceTensor> products;  // Those that do not go straight to their planes' outputs.
  for (Plane plane : projection.planes) {
    if (projection.finish != Finish::store) {
      const Tensor& shape = activates ? projection.planes[0].output : plane.output;
      plane.output = products.emplace_back(*this, projection.dtype, shape.rows, shape.columns);
    }
    if (projection.heads > 1) {
      multiply_by_head(*this, input, plane, projection);
    } else {
      multiply(input, plane, projection.needs_fine_input);
    }
  }

  if (activates) {
    activate(projection.nonlinearity, products[0], products.size() > 1 ? &products[1] : nullptr);
    return copy(products[0], projection.planes[0].output);
  }
  for (size_t index = 0; index < products.size(); ++index)
    add(products[index], projection.planes[index].output);
}

void Backend::project_transposed(const Tensor& input, const Matrix& matrix, const Tensor& output) {
  check_transposed_shape(input, matrix, output);
  const std::vector<float> inputs = read_to_host(*this, input);
  std::vector<float> sums(output.size());
  for (Token row = 0; row < matrix.rows(); ++row) {
    const std::vector<float> weights = decode_row(*this, matrix, row);
    for (int64_t place = row; place < input.size(); place += input.columns) {
      float* own = &sums[place / (input.size() / output.rows) * output.columns];
      for (int64_t i = 0; i < output.columns; ++i) own[i] += inputs[place] * weights[i];
    }
  }
  write(sums.data(), output);
}

void Backend::project_each_head(const Tensor& input, const Matrix& matrix, const Tensor& output) {
  check_each_head_shape(input, matrix, output);
  const int64_t heads = output.rows / input.rows;
  const int64_t width = input.columns / heads;
  const std::vector<float> inputs = read_to_host(*this, input);
  std::vector<float> sums(output.size());
  for (Token row = 0; row < matrix.rows(); ++row) {
    const std::vector<float> weights = decode_row(*this, matrix, row);
    for (int64_t head = 0; head < output.rows; ++head) {
      const float* own = &inputs[head * width];
      sums[head * output.columns + row] =
          std::inner_product(own, own + width, &weights[head % heads * width], 0.0F);
    }
  }
  write(sums.data(), output);
}

void Backend::attend(const Attention& attention) {
  const DeviceTensor scores(*this, DType::f32, attention.heads() * attention.queries.rows,
                            attention.keys());
  score_keys(attention, scores);
  softmax(attention, scores);
  mix_values(attention, scores);
}

}  // namespace bitlens
