#include "encodings/packed_integers.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"
#include "encodings/bit_stream.h"

namespace bitlens {
namespace {

int64_t first_bit_of(int64_t index, int bits, PackedTable::Order order) {
  if (order == PackedTable::Order::stream) return index * bits;
  const int per_word = 32 / bits;
  const int64_t place = index % per_word;
  const int64_t field = order == PackedTable::Order::awq ? place / 2 + place % 2 * 4 : place;
  return index / per_word * 32 + field * bits;
}

/// Writes the first `count` integers of one row.
void read_table_row(const PackedTable& table, int bits, int64_t row, int64_t count,
                    uint8_t* __restrict values) {
  const auto word_at = [data = table.words.data(), line_stride = table.line_stride,
                        word_stride = table.word_stride](int64_t line, int64_t word) {
    return load_unaligned<uint32_t>(data + 4 * (line * line_stride + word * word_stride));
  };
  const auto integer_at = [&](int64_t line, int64_t bit) {
    uint32_t field = word_at(line, bit / 32) >> (bit % 32);
    if (bit % 32 + bits > 32) field |= word_at(line, bit / 32 + 1) << (32 - bit % 32);
    return static_cast<uint8_t>(field & ((1U << bits) - 1));
  };
  if (table.along == PackedTable::Along::column) {
    const int64_t bit = first_bit_of(row, bits, table.order);
    for (int64_t i = 0; i < count; ++i) values[i] = integer_at(i, bit);
  } else if (table.order == PackedTable::Order::stream) {
    std::vector<uint32_t> words(PackedTable::words_for(count, bits, table.order));
    for (int64_t word = 0; word < std::ssize(words); ++word) words[word] = word_at(row, word);
    read_bit_stream(reinterpret_cast<const std::byte*>(words.data()), bits, count, values);
  } else {
    for (int64_t i = 0; i < count; ++i)
      values[i] = integer_at(row, first_bit_of(i, bits, table.order));
  }
}

/// The columns sorted by group, or nothing if they already are.
std::vector<int32_t> order_by_group(const std::vector<int32_t>& column_groups) {
  if (std::ranges::is_sorted(column_groups)) return {};
  std::vector<int32_t> order(column_groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t column) { return column_groups[column]; });
  return order;
}

/// Whether the groups are all of the declared size, but for the last.
bool has_even_groups(const PackedIntegerParts& parts) {
  std::vector<int32_t> sorted = parts.column_groups;
  std::ranges::sort(sorted);
  for (int64_t column = 0; column < std::ssize(sorted); ++column) {
    if (sorted[column] != column / parts.group) return false;
  }
  return true;
}

StoredMatrix::Description describe_packed_integers(const PackedIntegerParts& parts) {
  const bool is_one_group = parts.group >= parts.columns;
  const bool groups_fit = is_one_group || (parts.group >= 32 &&
                                           std::has_single_bit(static_cast<uint64_t>(parts.group)));
  const bool fits = groups_fit && parts.bits != 7 && has_even_groups(parts);
  const Layout layout{.kind = fits ? Layout::Kind::integer : Layout::Kind::opaque,
                      .dtype = parts.scale_dtype,
                      .bits = parts.bits,
                      .group = is_one_group ? kWholeRow : static_cast<int>(parts.group),
                      .zero = parts.zeros ? 0 : 1 << (parts.bits - 1),
                      .has_zero_points = parts.zeros.has_value()};
  std::string name = fmt::format("{}_{}", parts.scheme, parts.bits);
  if (!is_one_group) name += fmt::format("_g{}", parts.group);
  if (!std::ranges::is_sorted(parts.column_groups)) name += "_act_order";
  const uint64_t bytes = parts.codes.words.size() + parts.scales.size() +
                         (parts.zeros ? parts.zeros->words.size() : 0) +
                         parts.column_groups.size() * sizeof(int32_t);
  return {parts.rows, parts.columns, name, bytes, layout};
}

class PackedIntegerMatrix final : public StoredMatrix {
 public:
  explicit PackedIntegerMatrix(PackedIntegerParts parts)
      : StoredMatrix(describe_packed_integers(parts)),
        parts_(std::move(parts)),
        groups_(divide_up(columns(), parts_.group)),
        order_(order_by_group(parts_.column_groups)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    read_table_row(parts_.codes, parts_.bits, row, columns(), fields.codes);
    if (!order_.empty()) {
      const std::vector<uint8_t> codes(fields.codes, fields.codes + columns());
      std::ranges::transform(order_, fields.codes, [&](int32_t column) { return codes[column]; });
    }
    read_zeros(row, fields.sub_offsets);
    for (int64_t group = 0; group < groups_; ++group) fields.scales[group] = scale_bits(row, group);
  }

  void decode_row(int64_t row, float* values) const override {
    std::vector<uint8_t> codes(columns());
    std::vector<uint8_t> zeros(groups_, layout().zero);
    read_table_row(parts_.codes, parts_.bits, row, columns(), codes.data());
    read_zeros(row, zeros.data());
    for (int64_t column = 0; column < columns(); ++column) {
      const int64_t group =
          parts_.column_groups.empty() ? column / parts_.group : parts_.column_groups[column];
      const float scale = from_bits(scale_bits(row, group), parts_.scale_dtype);
      values[column] = scale * static_cast<float>(codes[column] - zeros[group]);
    }
  }

  const std::vector<int32_t>* column_order() const override {
    return order_.empty() ? nullptr : &order_;
  }

  void evict() const override {
    parts_.codes.words.evict();
    parts_.scales.evict();
    if (parts_.zeros) parts_.zeros->words.evict();
  }

 private:
  uint32_t scale_bits(int64_t row, int64_t group) const {
    const int64_t index = parts_.scales_by_group ? group * rows() + row : row * groups_ + group;
    return load_bits(parts_.scales.data(), index, parts_.scale_dtype);
  }

  void read_zeros(int64_t row, uint8_t* zeros) const {
    if (!parts_.zeros) return;
    read_table_row(*parts_.zeros, parts_.bits, row, groups_, zeros);
    for (int64_t group = 0; group < groups_; ++group) {
      zeros[group] = (zeros[group] + parts_.zero_shift) & ((1 << parts_.bits) - 1);
    }
  }

  PackedIntegerParts parts_;
  int64_t groups_;
  std::vector<int32_t> order_;
};

/// Symmetric GPTQ stores its one zero for every group. Without them, the product is simpler.
bool has_only_middle_zeros(const PackedIntegerParts& parts) {
  std::vector<uint8_t> zeros(divide_up(parts.columns, parts.group));
  const auto is_middle = [&](uint8_t zero) {
    return zero + parts.zero_shift == 1 << (parts.bits - 1);
  };
  for (int64_t row = 0; row < parts.rows; ++row) {
    read_table_row(*parts.zeros, parts.bits, row, std::ssize(zeros), zeros.data());
    if (!std::ranges::all_of(zeros, is_middle)) return false;
  }
  return true;
}

}  // namespace

int64_t PackedTable::words_for(int64_t count, int bits, Order order) {
  return order == Order::stream ? divide_up(count * bits, 32) : divide_up(count, 32 / bits);
}

StoredMatrixPtr packed_integer_matrix(PackedIntegerParts parts) {
  const int64_t groups = divide_up(parts.columns, parts.group);
  for (const int32_t group : parts.column_groups) {
    if (group < 0 || group >= groups)
      fail("a column is in group {}, but there are {}", group, groups);
  }
  if (parts.zeros && has_only_middle_zeros(parts)) parts.zeros.reset();
  return std::make_shared<PackedIntegerMatrix>(std::move(parts));
}

}  // namespace bitlens
