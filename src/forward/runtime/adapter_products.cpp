#include "forward/runtime/adapter_products.h"

#include <algorithm>

namespace bitlens {
namespace {

const Matrix* update_for(const Segment& segment, const LinearSpec& linear) {
  return segment.adapter != nullptr ? segment.adapter->update_of(linear) : nullptr;
}

Tensor head_of_row(const Tensor& tensor, int64_t row, int64_t head, int64_t width) {
  return {tensor.at(row, head * width), tensor.dtype, 1, width};
}

}  // namespace

bool AdapterProducts::adapts(const LinearSpec& linear) const {
  return std::ranges::any_of(
      rows_.live(), [&](const Segment& segment) { return update_for(segment, linear) != nullptr; });
}

void AdapterProducts::add_rows(const Tensor& input, const LinearSpec& linear, const Tensor& output,
                               int64_t each) const {
  const std::vector<PlacedSegment>& segments = rows_.live();
  for (auto next = segments.begin(); next != segments.end();) {
    const PlacedSegment& segment = *next;
    next = std::find_if(next, segments.end(),
                        [&](const Segment& other) { return other.adapter != segment.adapter; });
    const Matrix* update = update_for(segment, linear);
    const auto own_row = [&](int64_t live_row) {
      return std::clamp<int64_t>((live_row - rows_.first_selected) * each, 0, input.rows);
    };
    const int64_t first = own_row(segment.first_row);
    const int64_t count = own_row(next != segments.end() ? next->first_row : rows_.count()) - first;
    if (update != nullptr && count > 0)
      backend_.add_low_rank(input.slice(first, count), *update, output.slice(first, count));
  }
}

BufferPool::Loan AdapterProducts::zeros(int64_t rows, int64_t columns) const {
  BufferPool::Loan tensor = pool_.take(DType::f32, rows, columns);
  backend_.write(std::vector<float>(tensor.size()).data(), tensor);
  return tensor;
}

void AdapterProducts::add(const Tensor& input, const LinearSpec& linear,
                          const Tensor& output) const {
  add_rows(input, linear, output, 1);
}

void AdapterProducts::add_by_head(const Tensor& input, const LinearSpec& linear,
                                  const Tensor& output) const {
  if (!adapts(linear) || output.rows == 0) return;
  const int64_t heads = input.rows / output.rows;
  const int64_t width = output.columns / heads;
  const int64_t group = output.columns / linear.rows;
  const BufferPool::Loan all = zeros(input.rows, linear.rows);
  add_rows(input, linear, all, heads);
  for (int64_t row = 0; row < all.rows; ++row) {
    backend_.add(head_of_row(all, row, row % heads / group, width),
                 head_of_row(output, row / heads, row % heads, width));
  }
}

void AdapterProducts::add_head_shares(const Tensor& input, const LinearSpec& linear,
                                      const Tensor& shares) const {
  if (!adapts(linear) || input.rows == 0) return;
  const int64_t heads = shares.rows / input.rows;
  const int64_t width = input.columns / heads;
  const BufferPool::Loan alone = zeros(shares.rows, input.columns);
  for (int64_t row = 0; row < alone.rows; ++row) {
    backend_.copy(head_of_row(input, row / heads, row % heads, width),
                  head_of_row(alone, row, row % heads, width));
  }
  add_rows(alone, linear, shares, heads);
}

}  // namespace bitlens
