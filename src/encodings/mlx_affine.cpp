// MLX affine: weight = scale · code + bias. A row is one little-endian bit stream, so codes of 3, 5
// and 6 bits cross byte boundaries; eight codes always fill `bits` bytes.

#include "encodings/mlx_affine.h"

#include "base/dtype.h"
#include "base/error.h"

namespace bitlens {
namespace {

template <int kBits>
void read_bit_stream(const uint8_t* __restrict stream, int64_t count, uint8_t* __restrict codes) {
  constexpr int kBytes = 8 % kBits == 0 ? 1 : kBits;  // The shortest run of whole codes.
  constexpr int kCodes = 8 * kBytes / kBits;
  for (int64_t run = 0; run < count / kCodes; ++run) {
    std::conditional_t<kBytes == 1, uint8_t, uint64_t> word = 0;
    for (int i = 0; i < kBytes; ++i) word |= uint64_t{stream[run * kBytes + i]} << (8 * i);
    for (int i = 0; i < kCodes; ++i)
      codes[run * kCodes + i] = word >> (kBits * i) & ((1 << kBits) - 1);
  }
}

class MlxAffineMatrix final : public StoredMatrix {
 public:
  explicit MlxAffineMatrix(MlxAffineParts parts)
      : StoredMatrix({parts.rows, parts.columns, mlx_affine_name(parts.bits, parts.group),
                      parts.codes.size() + parts.scales.size() + parts.biases.size(),
                      mlx_affine_layout(parts.bits, parts.group, parts.scale_dtype)}),
        parts_(std::move(parts)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    const auto* stream =
        reinterpret_cast<const uint8_t*>(parts_.codes.data()) + row * columns() * parts_.bits / 8;
    switch (parts_.bits) {
      case 2: read_bit_stream<2>(stream, columns(), fields.codes); break;
      case 3: read_bit_stream<3>(stream, columns(), fields.codes); break;
      case 4: read_bit_stream<4>(stream, columns(), fields.codes); break;
      case 5: read_bit_stream<5>(stream, columns(), fields.codes); break;
      case 6: read_bit_stream<6>(stream, columns(), fields.codes); break;
      default: read_bit_stream<8>(stream, columns(), fields.codes); break;
    }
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
