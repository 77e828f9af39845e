// MLX affine: weight = scale · code + bias. A row is one little-endian bit stream.

#include "encodings/mlx_affine.h"

#include "base/dtype.h"
#include "base/error.h"
#include "encodings/bit_stream.h"

namespace bitlens {
namespace {

class MlxAffineMatrix final : public StoredMatrix {
 public:
  explicit MlxAffineMatrix(MlxAffineParts parts)
      : StoredMatrix({parts.rows, parts.columns, mlx_affine_name(parts.bits, parts.group),
                      parts.codes.size() + parts.scales.size() + parts.biases.size(),
                      mlx_affine_layout(parts.bits, parts.group, parts.scale_dtype)}),
        parts_(std::move(parts)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    const std::byte* stream = parts_.codes.data() + row * columns() * parts_.bits / 8;
    read_bit_stream(stream, parts_.bits, columns(), fields.codes);
    const int64_t groups = columns() / parts_.group;
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t index = row * groups + group;
      fields.scales[group] = load_bits(parts_.scales.data(), index, parts_.scale_dtype);
      fields.offsets[group] = load_bits(parts_.biases.data(), index, parts_.scale_dtype);
    }
  }

  void evict() const override {
    parts_.codes.evict();
    parts_.scales.evict();
    parts_.biases.evict();
  }

 private:
  MlxAffineParts parts_;
};

}  // namespace

void check_mlx_affine(int64_t bits, int64_t group) {
  if (bits < 2 || bits > 8 || bits == 7) fail("expected 2 to 6 or 8 bits, found {}", bits);
  if (group != 32 && group != 64 && group != 128) {
    fail("expected a group size of 32, 64 or 128, found {}", group);
  }
}

Layout mlx_affine_layout(int bits, int group, DType scale_dtype) {
  return {.kind = Layout::Kind::integer,
          .dtype = scale_dtype,
          .bits = bits,
          .group = group,
          .has_offset = true};
}

std::string mlx_affine_name(int bits, int group) {
  return fmt::format("affine_{}_g{}", bits, group);
}

StoredMatrixPtr mlx_affine_matrix(MlxAffineParts parts) {
  return std::make_shared<MlxAffineMatrix>(std::move(parts));
}

}  // namespace bitlens
