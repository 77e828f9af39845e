// FP8: weight = an 8-bit float (E4M3) times the scale of its block, its row or the whole matrix.

#include "encodings/fp8.h"

#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"
#include "encodings/small_floats.h"

namespace bitlens {
namespace {

std::string fp8_name(const Fp8Parts& parts) {
  const auto [rows, columns] = parts.block;
  if (columns == parts.columns && rows == parts.rows) return "fp8_tensor";
  if (columns == parts.columns && rows == 1) return "fp8_channel";
  return fmt::format("fp8_{}x{}", rows, columns);
}

StoredMatrix::Description describe_fp8(const Fp8Parts& parts) {
  const int64_t group = parts.block.columns >= parts.columns ? kWholeRow : parts.block.columns;
  if (group < 32 || !std::has_single_bit(static_cast<uint64_t>(group))) {
    fail("unsupported encoding: FP8 in blocks of {} columns; expected a power of two from 32 up",
         group);
  }
  const Layout layout{.kind = Layout::Kind::e4m3,
                      .dtype = parts.scale_dtype,
                      .bits = 8,
                      .group = static_cast<int>(group)};
  return {parts.rows, parts.columns, fp8_name(parts), parts.codes.size() + parts.scales.size(),
          layout};
}

class Fp8Matrix final : public StoredMatrix {
 public:
  explicit Fp8Matrix(Fp8Parts parts)
      : StoredMatrix(describe_fp8(parts)), parts_(std::move(parts)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    std::memcpy(fields.codes, parts_.codes.data() + row * columns(), columns());
    if (has_nan(Layout::SubScale::e4m3, fields.codes, columns()))
      fail("tensor {}: row {} has a code that is NaN", parts_.name, row);

    const int64_t groups = divide_up(columns(), parts_.block.columns);
    const int64_t first = row / parts_.block.rows * groups;
    for (int64_t group = 0; group < groups; ++group) {
      fields.scales[group] = load_bits(parts_.scales.data(), first + group, parts_.scale_dtype);
      if (!std::isfinite(from_bits(fields.scales[group], parts_.scale_dtype)))
        fail("tensor {}: row {} has a scale that is not finite", parts_.name, row);
    }
  }

  void evict() const override {
    parts_.codes.evict();
    parts_.scales.evict();
  }

 private:
  Fp8Parts parts_;
};

}  // namespace

StoredMatrixPtr fp8_matrix(Fp8Parts parts) { return std::make_shared<Fp8Matrix>(std::move(parts)); }

}  // namespace bitlens
