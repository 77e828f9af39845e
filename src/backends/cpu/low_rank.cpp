#include "backends/cpu/low_rank.h"

#include "base/error.h"

namespace bitlens::cpu {
namespace {

/// A task's columns or rows. It is fixed, so that sums have one order on any number of threads.
constexpr int64_t kLowRankRange = 512;
constexpr int64_t kLowRankTokens = 48;

}  // namespace

LowRankMatrix::LowRankMatrix(const LowRankFactors& factors)
    : Matrix(factors.rows(), factors.columns()),
      rank_(factors.rank),
      padded_rank_(round_up(rank_, 16)),
      down_(columns() * padded_rank_),
      up_(round_up(rows(), kPanelRows) * rank_) {
  for (int64_t i = 0; i < rank_; ++i) {
    for (int64_t column = 0; column < columns(); ++column)
      down_[column * padded_rank_ + i] = factors.down[i * columns() + column];
    for (int64_t row = 0; row < rows(); ++row)
      up_[(row / kPanelRows * rank_ + i) * kPanelRows + row % kPanelRows] =
          factors.up[row * rank_ + i];
  }
}

void LowRankMatrix::project_down(const Tensor& input, int64_t range, const Kernels& kernels,
                                 float* sums) const {
  const int64_t first = range * kLowRankRange;
  const int64_t end = std::min(columns(), first + kLowRankRange);
  const int64_t slab_bytes = kSlabColumns * padded_rank_ * size_of(DType::f32);
  alignas(64) float slab[kLowRankTokens][kSlabColumns];
  for (int64_t column = first; column < end; column += kSlabColumns) {
    const int64_t count = std::min(kSlabColumns, end - column);
    for (int64_t token = 0; token < input.rows; ++token)
      kernels.copy({input.at(token, column), input.dtype, count}, row_of(slab[token], count));
    for (int64_t i = 0; i < padded_rank_; i += kPanelRows) {
      const auto* weights = reinterpret_cast<const std::byte*>(&down_[column * padded_rank_ + i]);
      kernels.multiply_floats({.weights = weights,
                               .weight_stride = padded_rank_,
                               .rows = std::min(kPanelRows, padded_rank_ - i),
                               .columns = count,
                               .input = slab[0],
                               .input_stride = kSlabColumns,
                               .tokens = input.rows,
                               .sums = sums + i,
                               .sums_stride = padded_rank_,
                               .from_zero = column == first,
                               .upcoming = {weights + slab_bytes, i == 0 ? slab_bytes : 0}});
    }
  }
}

void LowRankMatrix::project_up(const float* narrow, int64_t range, const Kernels& kernels,
                               const Tensor& output) const {
  const int64_t end = std::min(rows(), (range + 1) * kLowRankRange);
  alignas(64) float sums[kLowRankTokens][kPanelRows];
  for (int64_t row = range * kLowRankRange; row < end; row += kPanelRows) {
    for (int64_t i = 0; i < rank_; i += kSlabColumns) {
      const int64_t count = std::min(kSlabColumns, rank_ - i);
      const int64_t bytes = count * kPanelRows * size_of(DType::f32);
      const auto* weights = reinterpret_cast<const std::byte*>(&up_[row * rank_ + i * kPanelRows]);
      kernels.multiply_floats({.weights = weights,
                               .weight_stride = kPanelRows,
                               .rows = kPanelRows,
                               .columns = count,
                               .input = narrow + i,
                               .input_stride = padded_rank_,
                               .tokens = output.rows,
                               .sums = sums[0],
                               .sums_stride = kPanelRows,
                               .from_zero = i == 0,
                               .upcoming = {weights + bytes, bytes}});
    }
    const int64_t count = std::min(kPanelRows, end - row);
    for (int64_t token = 0; token < output.rows; ++token)
      kernels.add(row_of(sums[token], count), 1, {output.at(token, row), output.dtype, count});
  }
}

void LowRankMatrix::add_product(const Tensor& input, const Tensor& output, Workers& workers) const {
  if (input.columns != columns() || output.columns != rows() || input.rows != output.rows) {
    fail("cannot adapt [{}, {}] by [{}, {}] into [{}, {}]", input.rows, input.columns, rows(),
         columns(), output.rows, output.columns);
  }
  const int64_t tiles = divide_up(input.rows, kLowRankTokens);
  const auto tile_of = [](const Tensor& tensor, int64_t tile) {
    const int64_t first = tile * kLowRankTokens;
    return tensor.slice(first, std::min(kLowRankTokens, tensor.rows - first));
  };
  const int64_t tile_size = kLowRankTokens * padded_rank_;
  const int64_t size = input.rows * padded_rank_;
  const int64_t ranges = divide_up(columns(), kLowRankRange);
  std::vector<float> narrow(ranges * size);  // `[range][token][padded rank]`
  workers.pool.run(tiles * ranges, [&](int64_t task, int /*thread*/) {
    const int64_t tile = task / ranges;
    project_down(tile_of(input, tile), task % ranges, workers.kernels,
                 &narrow[task % ranges * size + tile * tile_size]);
  });
  for (int64_t range = 1; range < ranges; ++range)
    workers.kernels.add(row_of(narrow.data() + range * size, size), 1, row_of(narrow.data(), size));

  const int64_t output_ranges = divide_up(rows(), kLowRankRange);
  workers.pool.run(tiles * output_ranges, [&](int64_t task, int /*thread*/) {
    const int64_t tile = task / output_ranges;
    project_up(&narrow[tile * tile_size], task % output_ranges, workers.kernels,
               tile_of(output, tile));
  });
}

}  // namespace bitlens::cpu
