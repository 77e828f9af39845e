// A decoded panel is `[column][row]`, so it takes the place of a FloatProduct's input, and the
// tokens that of its weights: a vector lane is a token, and each sum runs in the order of the rows.

#include "backends/cpu/transposed_product.h"

#include "backends/shape_checks.h"

namespace bitlens::cpu {
namespace {

/// The input as f32 `[group][column][lanes]`, in groups of `lanes` tokens that zeros fill up.
std::vector<float> tokens_in_lanes(const Tensor& input, int64_t lanes, Workers& workers) {
  std::vector<float> groups(round_up(input.rows, lanes) * input.columns);
  workers.pool.run(divide_up(input.rows, lanes), [&](int64_t group, int /*thread*/) {
    std::vector<float> row(input.columns);
    for (int64_t lane = 0; lane < std::min(lanes, input.rows - group * lanes); ++lane) {
      workers.kernels.copy(row_of(input, group * lanes + lane), row_of(row.data(), input.columns));
      for (int64_t i = 0; i < input.columns; ++i)
        groups[(group * input.columns + i) * lanes + lane] = row[i];
    }
  });
  return groups;
}

/// Writes `count` columns of a panel from `first` on, which are a chunk unless it is opaque.
void decode_columns(const PackedMatrix& matrix, int64_t panel, int64_t first, int64_t count,
                    const Kernels& kernels, float* values) {
  const Layout& layout = matrix.format().layout;
  if (layout.kind == Layout::Kind::opaque) return matrix.decode_panel(panel, values);
  if (layout.kind != Layout::Kind::dense)
    return kernels.decode_chunk(matrix.format(), matrix.panel(panel), first / kChunkColumns,
                                values);
  const std::byte* stored = matrix.panel(panel) + first * kPanelRows * size_of(layout.dtype);
  kernels.copy({const_cast<std::byte*>(stored), layout.dtype, count * kPanelRows},
               row_of(values, count * kPanelRows));
}

}  // namespace

void multiply_transposed(const Tensor& input, const PackedMatrix& matrix, const Tensor& output,
                         Workers& workers) {
  check_transposed_shape(input, matrix, output);
  const int64_t tokens = input.rows;
  if (tokens == 0) return;
  const int64_t heads = output.rows / tokens;
  const int64_t width = input.columns / heads;
  const int64_t lanes = std::min(kPanelRows, round_up(tokens, 16));
  const int64_t groups = divide_up(tokens, lanes);
  const bool is_opaque = matrix.format().layout.kind == Layout::Kind::opaque;
  const int64_t span = is_opaque ? output.columns : std::min(kChunkColumns, output.columns);
  const int64_t spans = divide_up(output.columns, span);
  const std::vector<float> inputs = tokens_in_lanes(input, lanes, workers);
  const std::vector<int32_t>& order = matrix.column_order();

  std::vector<float> results(output.size());
  std::vector<std::vector<float>> scratch(workers.pool.size());
  workers.pool.run(heads * spans * groups, [&](int64_t task, int thread) {
    const int64_t group = task % groups;
    const int64_t first = task / groups % spans * span;
    const int64_t head = task / groups / spans;
    const int64_t count = std::min(span, output.columns - first);
    scratch[thread].resize(span * (kPanelRows + lanes));
    float* decoded = scratch[thread].data();
    float* sums = decoded + span * kPanelRows;
    for (int64_t row = head * width; row < (head + 1) * width;) {
      const int64_t rows = std::min((head + 1) * width - row, kPanelRows - row % kPanelRows);
      decode_columns(matrix, row / kPanelRows, first, count, workers.kernels, decoded);
      workers.kernels.multiply_floats({.weights = reinterpret_cast<const std::byte*>(
                                           &inputs[(group * input.columns + row) * lanes]),
                                       .weight_stride = lanes,
                                       .rows = lanes,
                                       .columns = rows,
                                       .input = decoded + row % kPanelRows,
                                       .input_stride = kPanelRows,
                                       .tokens = count,
                                       .sums = sums,
                                       .sums_stride = lanes,
                                       .from_zero = row == head * width});
      row += rows;
    }
    for (int64_t lane = 0; lane < std::min(lanes, tokens - group * lanes); ++lane) {
      float* result = &results[((group * lanes + lane) * heads + head) * output.columns];
      for (int64_t i = 0; i < count; ++i)
        result[order.empty() ? first + i : order[first + i]] = sums[i * lanes + lane];
    }
  });
  workers.for_each_row(output.rows, output.columns, [&](int64_t row, int /*thread*/) {
    workers.kernels.copy(row_of(&results[row * output.columns], output.columns),
                         row_of(output, row));
  });
}

}  // namespace bitlens::cpu
