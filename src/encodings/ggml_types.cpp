#include "encodings/ggml_types.h"

#include <array>

#include "base/dtype.h"
#include "base/error.h"
#include "encodings/dense.h"
#include "encodings/ggml/q4_0.h"
#include "encodings/ggml/q4_1.h"
#include "encodings/ggml/q4_k.h"
#include "encodings/ggml/q5_0.h"
#include "encodings/ggml/q5_1.h"
#include "encodings/ggml/q5_k.h"
#include "encodings/ggml/q6_k.h"
#include "encodings/ggml/q8_0.h"

namespace bitlens {
namespace {

constexpr GgmlType dense_type(uint32_t id, std::string_view name, DType dtype) {
  return {id, name, 1, size_of(dtype), {.kind = Layout::Kind::dense, .dtype = dtype}, nullptr};
}

template <class Block>
void split_blocks(const std::byte* blocks, int64_t count, const Fields& row_fields) {
  const Fields fields = row_fields;  // A local copy cannot alias the bytes being written.
  for (int64_t i = 0; i < count; ++i) {
    const auto block = load_unaligned<Block>(blocks + i * sizeof(Block));
    block.split(fields.from(i * Block::kLayout.group, Block::kLayout));
  }
}

/// `Block` is a struct with the block's own bytes as members; see the files in ggml/.
template <class Block>
constexpr GgmlType block_type(uint32_t id, std::string_view name) {
  return {id, name, Block::kLayout.group, sizeof(Block), Block::kLayout, split_blocks<Block>};
}

constexpr std::array kGgmlTypes = {
    dense_type(0, "F32", DType::f32),     //
    dense_type(1, "F16", DType::f16),     //
    dense_type(30, "BF16", DType::bf16),  //
    block_type<ggml::Q40>(2, "Q4_0"),     //
    block_type<ggml::Q41>(3, "Q4_1"),     //
    block_type<ggml::Q50>(6, "Q5_0"),     //
    block_type<ggml::Q51>(7, "Q5_1"),     //
    block_type<ggml::Q80>(8, "Q8_0"),     //
    block_type<ggml::Q4K>(12, "Q4_K"),    //
    block_type<ggml::Q5K>(13, "Q5_K"),    //
    block_type<ggml::Q6K>(14, "Q6_K"),
};

class GgmlMatrix final : public StoredMatrix {
 public:
  GgmlMatrix(const GgmlType& type, FileBytes bytes, int64_t rows, int64_t columns)
      : StoredMatrix({rows, columns, std::string(type.name), bytes.size(), type.layout}),
        type_(type),
        bytes_(std::move(bytes)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    const int64_t blocks = columns() / type_.block_columns;
    type_.split_blocks(bytes_.data() + row * blocks * type_.block_bytes, blocks, fields);
  }

  void evict() const override { bytes_.evict(); }

 private:
  const GgmlType& type_;
  FileBytes bytes_;
};

}  // namespace

std::span<const GgmlType> ggml_types() { return kGgmlTypes; }

const GgmlType& find_ggml_type(uint32_t id) {
  std::string known;
  for (const GgmlType& type : kGgmlTypes) {
    if (type.id == id) return type;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", type.name);
  }
  fail("unsupported encoding: ggml type {}; expected one of {}", id, known);
}

StoredMatrixPtr ggml_matrix(const GgmlType& type, FileBytes bytes, int64_t rows, int64_t columns) {
  if (type.layout.kind == Layout::Kind::dense) {
    return dense_matrix(std::move(bytes), type.layout.dtype, rows, columns);
  }
  return std::make_shared<GgmlMatrix>(type, std::move(bytes), rows, columns);
}

}  // namespace bitlens
