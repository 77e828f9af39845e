#include "encodings/ggml_types.h"

#include <array>

#include "base/error.h"
#include "encodings/dense.h"
#include "encodings/ggml/block_type.h"
#include "encodings/ggml/iq1_m.h"
#include "encodings/ggml/iq1_s.h"
#include "encodings/ggml/iq2_s.h"
#include "encodings/ggml/iq2_xs.h"
#include "encodings/ggml/iq2_xxs.h"
#include "encodings/ggml/iq3_s.h"
#include "encodings/ggml/iq3_xxs.h"
#include "encodings/ggml/iq4_nl.h"
#include "encodings/ggml/iq4_xs.h"
#include "encodings/ggml/mxfp4.h"
#include "encodings/ggml/nvfp4.h"
#include "encodings/ggml/q1_0.h"
#include "encodings/ggml/q2_0.h"
#include "encodings/ggml/q2_k.h"
#include "encodings/ggml/q3_k.h"
#include "encodings/ggml/q4_0.h"
#include "encodings/ggml/q4_1.h"
#include "encodings/ggml/q4_k.h"
#include "encodings/ggml/q5_0.h"
#include "encodings/ggml/q5_1.h"
#include "encodings/ggml/q5_k.h"
#include "encodings/ggml/q6_k.h"
#include "encodings/ggml/q8_0.h"
#include "encodings/ggml/q8_1.h"
#include "encodings/ggml/q8_k.h"
#include "encodings/ggml/tq1_0.h"
#include "encodings/ggml/tq2_0.h"

namespace bitlens {
namespace {

using ggml::block_type;

constexpr GgmlType dense_type(uint32_t id, std::string_view name, DType dtype) {
  return {id, name, 1, size_of(dtype), {.kind = Layout::Kind::dense, .dtype = dtype}};
}

template <class Number>
void convert_numbers(const std::byte* numbers, int64_t count, float* values) {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(load_unaligned<Number>(numbers + i * sizeof(Number)));
  }
}

template <class Number>
constexpr GgmlType number_type(uint32_t id, std::string_view name) {
  return {id, name, 1, sizeof(Number), {}, nullptr, convert_numbers<Number>};
}

constexpr std::array kGgmlTypes = {
    dense_type(0, "F32", DType::f32),        dense_type(1, "F16", DType::f16),
    dense_type(30, "BF16", DType::bf16),     number_type<double>(28, "F64"),
    number_type<int8_t>(24, "I8"),           number_type<int16_t>(25, "I16"),
    number_type<int32_t>(26, "I32"),         number_type<int64_t>(27, "I64"),
    block_type<ggml::Q40>(2, "Q4_0"),        block_type<ggml::Q41>(3, "Q4_1"),
    block_type<ggml::Q50>(6, "Q5_0"),        block_type<ggml::Q51>(7, "Q5_1"),
    block_type<ggml::Q80>(8, "Q8_0"),        block_type<ggml::Q81>(9, "Q8_1"),
    block_type<ggml::Q2K>(10, "Q2_K"),       block_type<ggml::Q3K>(11, "Q3_K"),
    block_type<ggml::Q4K>(12, "Q4_K"),       block_type<ggml::Q5K>(13, "Q5_K"),
    block_type<ggml::Q6K>(14, "Q6_K"),       block_type<ggml::Q8K>(15, "Q8_K"),
    block_type<ggml::Iq2Xxs>(16, "IQ2_XXS"), block_type<ggml::Iq2Xs>(17, "IQ2_XS"),
    block_type<ggml::Iq3Xxs>(18, "IQ3_XXS"), block_type<ggml::Iq1S>(19, "IQ1_S"),
    block_type<ggml::Iq4Nl>(20, "IQ4_NL"),   block_type<ggml::Iq3S>(21, "IQ3_S"),
    block_type<ggml::Iq2S>(22, "IQ2_S"),     block_type<ggml::Iq4Xs>(23, "IQ4_XS"),
    block_type<ggml::Iq1M>(29, "IQ1_M"),     block_type<ggml::Tq10>(34, "TQ1_0"),
    block_type<ggml::Tq20>(35, "TQ2_0"),     block_type<ggml::Mxfp4>(39, "MXFP4"),
    block_type<ggml::Nvfp4>(40, "NVFP4"),    block_type<ggml::Q10>(41, "Q1_0"),
    block_type<ggml::Q20>(42, "Q2_0"),
};

class GgmlMatrix final : public StoredMatrix {
 public:
  GgmlMatrix(const GgmlType& type, FileBytes bytes, int64_t rows, int64_t columns,
             std::vector<float> factors)
      : StoredMatrix({rows, columns, std::string(type.name), bytes.size(), type.layout}),
        type_(type),
        bytes_(std::move(bytes)),
        factors_(std::move(factors)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    type_.split_blocks(row_bytes(row), blocks(), fields);
    if (factors_.empty()) return;
    fields.scales[0] = to_bits(factors_[row / (rows() / std::ssize(factors_))], DType::f32);
  }

  void decode_row(int64_t row, float* values) const override {
    if (type_.decode_blocks == nullptr) return StoredMatrix::decode_row(row, values);
    type_.decode_blocks(row_bytes(row), blocks(), values);
  }

  void evict() const override { bytes_.evict(); }

 private:
  int64_t blocks() const { return columns() / type_.block_columns; }
  const std::byte* row_bytes(int64_t row) const {
    return bytes_.data() + row * blocks() * type_.block_bytes;
  }

  const GgmlType& type_;
  FileBytes bytes_;
  std::vector<float> factors_;
};

}  // namespace

std::span<const GgmlType> ggml_types() { return kGgmlTypes; }

const GgmlType& ollama_mxfp4_type() {
  static constexpr GgmlType kType = block_type<ggml::PairedMxfp4>(4, "MXFP4");
  return kType;
}

const GgmlType& find_ggml_type(uint32_t id) {
  for (const GgmlType& type : kGgmlTypes) {
    if (type.id == id) return type;
  }
  constexpr uint32_t kFirstOfIk = 97;
  const char* reason =
      id < kGgmlTypes.back().id ? "which ggml has retired" : "which is newer than this program";
  fail("unsupported encoding: ggml type {}, {}", id,
       id >= kFirstOfIk ? "which may be one of ik_llama.cpp's own" : reason);
}

const GgmlType* find_ggml_type_named(std::string_view name) {
  for (const GgmlType& type : kGgmlTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

size_t ggml_bytes(const GgmlType& type, int64_t rows, int64_t columns) {
  if (columns % type.block_columns != 0) {
    fail("expected rows of whole {} blocks of {}, found rows of {}", type.name, type.block_columns,
         columns);
  }
  return rows * (columns / type.block_columns) * type.block_bytes;
}

StoredMatrixPtr ggml_matrix(const GgmlType& type, FileBytes bytes, int64_t rows, int64_t columns,
                            std::vector<float> factors) {
  if (type.layout.kind == Layout::Kind::dense) {
    return dense_matrix(std::move(bytes), type.layout.dtype, rows, columns);
  }
  if (!factors.empty() && rows % std::ssize(factors) != 0) {
    fail("its {} rows cannot share {} scales", rows, factors.size());
  }
  return std::make_shared<GgmlMatrix>(type, std::move(bytes), rows, columns, std::move(factors));
}

}  // namespace bitlens
