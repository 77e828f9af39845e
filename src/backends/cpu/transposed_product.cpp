#include "backends/cpu/transposed_product.h"

#include <bit>
#include <utility>

#include "backends/shape_checks.h"

namespace bitlens::cpu {
namespace {

/// They share each decoding of the weights, and their sums stay in the L2 cache.
constexpr int64_t kTokensPerPass = 4 * kPanelRows;
constexpr int64_t kLaneStep = 16;
/// One chain of additions over a whole vocabulary would lose a softmax's many small terms.
constexpr int64_t kRowsPerSum = 2 * kPanelRows;

/// The lanes of the group that starts at the token `first`. Zeros fill up the last group.
int64_t lanes_from(int64_t first, int64_t tokens) {
  return std::min(kPanelRows, round_up(tokens - first, kLaneStep));
}

/// How many columns can be decoded alone.
int64_t columns_per_task(const PackedMatrix& matrix) {
  const Layout::Kind kind = matrix.format().layout.kind;
  if (kind == Layout::Kind::opaque) return matrix.columns();
  return kind == Layout::Kind::dense ? kSlabColumns : kChunkColumns;
}

/// Where a panel holds the columns of a task.
Upcoming stored_columns(const PackedMatrix& matrix, int64_t panel, int64_t first, int64_t count) {
  const PanelFormat& format = matrix.format();
  if (format.layout.kind == Layout::Kind::opaque || panel == matrix.panels()) return {};
  if (format.layout.kind == Layout::Kind::dense) {
    const int64_t column_bytes = kPanelRows * size_of(format.layout.dtype);
    return {matrix.panel(panel) + first * column_bytes, count * column_bytes};
  }
  const int64_t chunk = first / kChunkColumns;
  return {matrix.panel(panel) + chunk * format.full_chunk.bytes, format.shape_of(chunk).bytes};
}

/// Those columns as f32 `[column][kPanelRows]`, in `scratch` unless they are stored so.
const float* decode_columns(const PackedMatrix& matrix, int64_t panel, int64_t first, int64_t count,
                            const Kernels& kernels, Scratch& scratch) {
  const Layout& layout = matrix.format().layout;
  const std::byte* stored = stored_columns(matrix, panel, first, count).start;
  if (layout.kind == Layout::Kind::dense && layout.dtype == DType::f32)
    return reinterpret_cast<const float*>(stored);
  auto* values = scratch.take<float>(count * kPanelRows);
  if (layout.kind == Layout::Kind::opaque) {
    matrix.decode_panel(panel, values);
  } else if (layout.kind == Layout::Kind::dense) {
    kernels.copy({const_cast<std::byte*>(stored), layout.dtype, count * kPanelRows},
                 row_of(values, count * kPanelRows));
  } else {
    kernels.decode_chunk(matrix.format(), matrix.panel(panel), first / kChunkColumns, values);
  }
  return values;
}

}  // namespace

const float* TransposedProjector::put_tokens_in_lanes(const Tensor& input) {
  constexpr int64_t kColumns = 256;
  auto* groups = inputs_.take<float>(round_up(input.rows, kLaneStep) * input.columns);
  workers_.pool.run(divide_up(input.columns, kColumns), [&](int64_t task, int /*thread*/) {
    const int64_t column = task * kColumns;
    const int64_t count = std::min(kColumns, input.columns - column);
    alignas(64) float rows[kLaneStep][kColumns];
    for (int64_t token = 0; token < input.rows; token += kLaneStep) {
      for (int64_t lane = 0; lane < kLaneStep; ++lane) {
        if (token + lane < input.rows) {
          workers_.kernels.copy({input.at(token + lane, column), input.dtype, count},
                                row_of(rows[lane], count));
        } else {
          std::fill_n(rows[lane], count, 0);
        }
      }
      const int64_t first = token / kPanelRows * kPanelRows;
      const int64_t lanes = lanes_from(first, input.rows);
      float* to = groups + first * input.columns + column * lanes + token - first;
      for (int64_t i = 0; i < count; ++i, to += lanes) {
#pragma GCC unroll 16
        for (int64_t lane = 0; lane < kLaneStep; ++lane) to[lane] = rows[lane][i];
      }
    }
  });
  return groups;
}

const float* TransposedProjector::multiply(const float* inputs, const PackedMatrix& matrix,
                                           const Task& task, ThreadState& own) const {
  const int64_t size = round_up(task.tokens, kLaneStep) * task.columns;
  const auto runs = static_cast<uint64_t>(divide_up(task.end_row - task.first_row, kRowsPerSum));
  // Pairwise summation: a stack holds one sum for each set bit in the count of finished runs.
  auto* total = own.sums.take<float>((static_cast<int64_t>(std::bit_width(runs)) + 1) * size);
  float* top = total;
  Task part = task;
  for (uint64_t run = 1; run <= runs; ++run, part.first_row += kRowsPerSum, top += size) {
    part.end_row = std::min(task.end_row, part.first_row + kRowsPerSum);
    sum_rows(inputs, matrix, part, own.decoded, top);
    const int64_t merges = run == runs ? (top - total) / size : std::countr_zero(run);
    for (int64_t i = 0; i < merges; ++i, top -= size)
      workers_.kernels.add(row_of(top, size), 1, row_of(top - size, size));
  }
  return total;
}

void TransposedProjector::sum_rows(const float* inputs, const PackedMatrix& matrix,
                                   const Task& task, Scratch& decoded, float* sums) const {
  for (int64_t row = task.first_row; row < task.end_row;) {
    const int64_t panel = row / kPanelRows;
    const int64_t rows = std::min(task.end_row - row, kPanelRows - row % kPanelRows);
    const float* weights =
        decode_columns(matrix, panel, task.first_column, task.columns, workers_.kernels, decoded);
    Upcoming upcoming = stored_columns(matrix, panel + 1, task.first_column, task.columns);
    for (int64_t token = 0; token < task.tokens; token += kPanelRows) {
      const int64_t lanes = lanes_from(token, task.tokens);
      const float* group = inputs + token * matrix.rows() + row * lanes;
      workers_.kernels.multiply_floats({.weights = reinterpret_cast<const std::byte*>(group),
                                        .weight_stride = lanes,
                                        .rows = lanes,
                                        .columns = rows,
                                        .input = weights + row % kPanelRows,
                                        .input_stride = kPanelRows,
                                        .tokens = task.columns,
                                        .sums = sums + token * task.columns,
                                        .sums_stride = lanes,
                                        .from_zero = row == task.first_row,
                                        .upcoming = std::exchange(upcoming, {})});
    }
    row += rows;
  }
}

void TransposedProjector::run_pass(const Tensor& input, const PackedMatrix& matrix,
                                   const Tensor& output) {
  const int64_t heads = output.rows / input.rows;
  const int64_t width = input.columns / heads;
  const int64_t span = columns_per_task(matrix);
  const int64_t spans = divide_up(output.columns, span);
  const float* inputs = put_tokens_in_lanes(input);
  const std::vector<int32_t>& order = matrix.column_order();
  workers_.pool.run(heads * spans, [&](int64_t index, int thread) {
    const int64_t head = index / spans;
    const int64_t first = index % spans * span;
    const Task task{input.rows, head * width, (head + 1) * width, first,
                    std::min(span, output.columns - first)};
    const float* sums = multiply(inputs, matrix, task, threads_[thread]);
    for (int64_t token = 0; token < input.rows; ++token) {
      const int64_t group = token / kPanelRows * kPanelRows;
      const int64_t lanes = lanes_from(group, input.rows);
      const float* own = sums + group * task.columns + token - group;
      float* result = floats_at(output, token * heads + head);
      for (int64_t i = 0; i < task.columns; ++i)
        result[order.empty() ? first + i : order[first + i]] = own[i * lanes];
    }
  });
}

void TransposedProjector::run(const Tensor& input, const PackedMatrix& matrix,
                              const Tensor& output) {
  check_transposed_shape(input, matrix, output);
  for (int64_t first = 0; first < input.rows; first += kTokensPerPass) {
    const int64_t heads = output.rows / input.rows;
    const int64_t tokens = std::min(kTokensPerPass, input.rows - first);
    const Tensor part = output.slice(first * heads, tokens * heads);
    if (output.dtype == DType::f32) {
      run_pass(input.slice(first, tokens), matrix, part);
      continue;
    }
    const Tensor wide{reinterpret_cast<std::byte*>(results_.take<float>(part.size())), DType::f32,
                      part.rows, part.columns};
    run_pass(input.slice(first, tokens), matrix, wide);
    workers_.for_each_row(part.rows, part.columns, [&](int64_t row, int /*thread*/) {
      workers_.kernels.copy(row_of(wide, row), row_of(part, row));
    });
  }
}

}  // namespace bitlens::cpu
