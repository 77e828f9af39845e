// bitsandbytes NF4 and FP4: weight = codebook[code] · the block's scale. The high nibble comes
// first, and blocks run over the flattened matrix, so they may straddle rows.

#include "encodings/bnb_4bit.h"

#include <fmt/format.h>

#include <bit>

#include "base/dtype.h"

namespace bitlens {
namespace {

float f32_at(const FileBytes& array, int64_t index) {
  return load_unaligned<float>(array.data() + index * sizeof(float));
}

StoredMatrix::Description describe_bnb_4bit(const Bnb4BitParts& parts) {
  const bool blocks_within_rows = parts.columns % parts.block == 0;
  Layout layout{.kind = blocks_within_rows ? Layout::Kind::codebook : Layout::Kind::opaque,
                .dtype = DType::f32,
                .bits = 4,
                .group = parts.block};
  for (int code = 0; code < 16; ++code) layout.codebook[code] = f32_at(parts.codebook, code);

  std::string name = fmt::format("{}_g{}", parts.type, parts.block);
  uint64_t bytes = parts.codes.size() + parts.scales.size() + parts.codebook.size();
  if (parts.nested) {
    name += "_double";
    bytes += parts.nested->scales.size() + parts.nested->codebook.size();
  }
  return {parts.rows, parts.columns, name, bytes, layout};
}

class Bnb4BitMatrix final : public StoredMatrix {
 public:
  explicit Bnb4BitMatrix(Bnb4BitParts parts)
      : StoredMatrix(describe_bnb_4bit(parts)), parts_(std::move(parts)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    const int64_t pair_count = columns() / 2;
    const uint8_t* __restrict pairs = code_bytes() + row * pair_count;
    uint8_t* __restrict codes = fields.codes;
    for (int64_t i = 0; i < pair_count; ++i) {
      codes[2 * i] = pairs[i] >> 4;
      codes[2 * i + 1] = pairs[i] & 15;
    }
    const int64_t blocks = columns() / parts_.block;
    for (int64_t block = 0; block < blocks; ++block) {
      fields.scales[block] = std::bit_cast<uint32_t>(block_scale(row * blocks + block));
    }
  }

  void decode_row(int64_t row, float* values) const override {
    float scale = 0;
    for (int64_t column = 0; column < columns(); ++column) {
      const int64_t index = row * columns() + column;
      const bool starts_block = (index & (parts_.block - 1)) == 0;
      if (starts_block || column == 0) scale = block_scale(index / parts_.block);
      const uint8_t pair = code_bytes()[index / 2];
      values[column] = layout().codebook[index % 2 == 0 ? pair >> 4 : pair & 15] * scale;
    }
  }

  void evict() const override {
    parts_.codes.evict();
    parts_.scales.evict();
  }

 private:
  const uint8_t* code_bytes() const {
    return reinterpret_cast<const uint8_t*>(parts_.codes.data());
  }

  float block_scale(int64_t block) const {
    if (!parts_.nested) return f32_at(parts_.scales, block);
    const Bnb4BitParts::Nested& nested = *parts_.nested;
    const float level = f32_at(nested.codebook, static_cast<uint8_t>(parts_.scales.data()[block]));
    return level * f32_at(nested.scales, block / nested.block) + nested.offset;
  }

  Bnb4BitParts parts_;
};

}  // namespace

StoredMatrixPtr bnb_4bit_matrix(Bnb4BitParts parts) {
  return std::make_shared<Bnb4BitMatrix>(std::move(parts));
}

}  // namespace bitlens
