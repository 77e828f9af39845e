#include "forward/runtime/image_operations.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens {
namespace {

/// Calls `work(values, first_row, rows)` for each live run of rows that has a given level.
template <class Work>
void for_each_given(StepContext& step, int64_t level, const Work& work) {
  for (const PlacedSegment& segment : step.rows.live()) {
    for (const GivenEmbeddings& given : segment.embeddings) {
      if (level >= std::ssize(given.levels)) continue;
      const Array& array = given.levels[level];
      const int64_t first = std::max(given.first, segment.first);
      const int64_t end = std::min(given.first + array.shape[0], segment.first + segment.tokens);
      if (first >= end) continue;
      work(&array.values[(first - given.first) * array.shape[1]],
           segment.first_row + first - segment.first, end - first);
    }
  }
}

}  // namespace

Value sample_table_by_patch(StepContext& step, const LinearSpec& table,
                            const TableSampling& sampling) {
  Backend& backend = step.model.backend;
  const int64_t rows = step.rows.count();
  Value sum = step.values.make(DType::f32, rows, table.columns);
  const BufferPool::Loan term = step.pool.take(DType::f32, rows, table.columns);
  const BufferPool::Loan factors = step.pool.take(DType::f32, rows, 1);
  for (int64_t index = 0; index < sampling.taps; ++index) {
    std::vector<Token> ids;
    std::vector<float> weights;
    for (const PlacedSegment& segment : step.rows.live()) {
      for (const GridCell& cell : segment.cells) {
        const TableSampling::Tap tap = sampling.tap(cell, segment.grid, index);
        if (tap.row < 0 || tap.row >= table.rows) {
          fail("a picture of {} by {} patches is beyond the tower's table of positions",
               segment.grid.columns, segment.grid.rows);
        }
        ids.push_back(static_cast<Token>(tap.row));
        weights.push_back(tap.weight);
      }
    }
    const Tensor& to = index == 0 ? step.values.read(sum) : term;
    backend.embed(step.model.weights.matrix(table), ids, to);
    backend.write(weights.data(), factors);
    backend.scale_rows(to, factors);
    if (index > 0) backend.add(term, step.values.read(sum));
  }
  return sum;
}

Value join_squares_by_tile(StepContext& step, const Value& x, int64_t side) {
  Backend& backend = step.model.backend;
  const Tensor patches = step.values.read(x);
  Value squares = step.values.make(DType::f32, patches.rows / (side * side), side * side * x.width);
  const Tensor sorted = step.values.read(squares).with_columns(x.width);
  for (const PlacedSegment& segment : step.rows.live()) {
    const Tensor from = segment.rows_of(patches);
    const Tensor to = segment.rows_of(sorted);
    const auto [rows, columns] = segment.grid;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; column += side) {
        const int64_t square = row / side * (columns / side) + column / side;
        backend.copy(from.slice(row * columns + column, side),
                     to.slice((square * side + row % side) * side, side));
      }
    }
    const Tensor padding = to.slice(rows * columns, to.rows - rows * columns);
    if (padding.rows > 0) backend.write(std::vector<float>(padding.size()).data(), padding);
  }
  return squares;
}

void insert_given_embeddings(StepContext& step, const Tensor& x) {
  for_each_given(step, 0, [&](const float* values, int64_t first_row, int64_t rows) {
    step.model.backend.write(values, x.slice(first_row, rows));
  });
}

void add_deep_embeddings(StepContext& step, Value& residual, int64_t layers_done) {
  if (layers_done == 0) return;
  for_each_given(step, layers_done, [&](const float* values, int64_t first_row, int64_t rows) {
    const BufferPool::Loan addend = step.pool.take(DType::f32, rows, residual.width);
    step.model.backend.write(values, addend);
    step.model.backend.add(addend, step.values.overwrite(residual).slice(first_row, rows));
  });
}

}  // namespace bitlens
