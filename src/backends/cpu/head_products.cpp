#include "backends/cpu/head_products.h"

#include "backends/shape_checks.h"

namespace bitlens::cpu {

void multiply_each_head(const Tensor& input, const PackedMatrix& matrix, const Tensor& output,
                        Workers& workers) {
  constexpr int64_t kTileTokens = 48;
  const int64_t tokens = input.rows;
  check_each_head_shape(input, matrix, output);
  const int64_t heads = output.rows / tokens;
  const Kernels& kernels = workers.kernels;
  const int64_t width = input.columns / heads;
  std::vector<float> inputs(input.size());
  workers.for_each_row(tokens, input.columns, [&](int64_t token, int /*thread*/) {
    kernels.copy(row_of(input, token), row_of(&inputs[token * input.columns], input.columns));
  });

  std::vector<Scratch> decoded(workers.pool.size());
  workers.pool.run(matrix.panels(), [&](int64_t panel, int thread) {
    auto* weights = decoded[thread].take<float>(kPanelRows * input.columns);
    matrix.decode_panel(panel, weights);
    const int64_t rows = std::min(kPanelRows, matrix.rows() - panel * kPanelRows);
    alignas(64) float sums[kTileTokens][kPanelRows];
    for (int64_t first = 0; first < tokens; first += kTileTokens) {
      const int64_t count = std::min(kTileTokens, tokens - first);
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t end = (head + 1) * width;
        for (int64_t column = head * width; column < end; column += kSlabColumns) {
          kernels.multiply_floats(
              {.weights = reinterpret_cast<const std::byte*>(weights + column * kPanelRows),
               .weight_stride = kPanelRows,
               .rows = kPanelRows,
               .columns = std::min(kSlabColumns, end - column),
               .input = &inputs[first * input.columns + column],
               .input_stride = input.columns,
               .tokens = count,
               .sums = sums[0],
               .sums_stride = kPanelRows,
               .from_zero = column == head * width});
        }
        for (int64_t token = 0; token < count; ++token) {
          std::byte* place = output.at((first + token) * heads + head, panel * kPanelRows);
          kernels.copy(row_of(sums[token], rows), {place, output.dtype, rows});
        }
      }
    }
  });
}

}  // namespace bitlens::cpu
