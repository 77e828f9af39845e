// Holds every encoding against what its format's own package decodes.

#include <gtest/gtest.h>

#include <algorithm>

#include "checkpoint/containers/safetensors_file.h"
#include "checkpoint/raw_checkpoint.h"
#include "encodings/dense.h"
#include "encodings/ggml_types.h"
#include "encodings/quantizers.h"
#include "support/files.h"
#include "support/matrices.h"

namespace bitlens::testing {
namespace {

StoredMatrixPtr matrix_of(const RawTensor& tensor) {
  return dense_matrix(tensor.bytes, DType::f32, tensor.shape[0], tensor.shape[1]);
}

class Encodings : public ::testing::TestWithParam<const char*> {};

TEST_P(Encodings, DecodeWithADifferenceOfZero) {
  const RawTensors expected = read_safetensors_file(fixture("encodings/expected.safetensors"));
  const RawCheckpoint checkpoint = read_checkpoint(fixture("encodings") / GetParam());
  const auto backend = open_backend({.math = Math::exact});
  const auto is_own = [](const auto& entry) {
    return entry.first.starts_with(std::string(GetParam()) + "/");
  };
  ASSERT_EQ(std::ssize(checkpoint.tensors), std::ranges::count_if(expected, is_own));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    SCOPED_TRACE(name);
    ASSERT_NE(tensor.matrix, nullptr) << tensor.problem;
    const RawTensor& reference = expected.at(std::string(GetParam()) + "/" + name);
    const Values values = matrix_of(reference)->decode();
    EXPECT_EQ(tensor.shape, reference.shape);
    EXPECT_EQ(tensor.matrix->decode(), values);

    const auto resident = backend->load(tensor.matrix);
    EXPECT_EQ(resident_values(*backend, *resident), values);
    EXPECT_EQ(multiplied_values(*backend, *resident), values);
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Encodings,
                         ::testing::Values("types.gguf", "mlx", "mlx-nvfp4", "bitsandbytes", "gptq",
                                           "gptq-v2", "gptq-2bit", "gptq-3bit",
                                           "gptq-4bit-symmetric", "gptq-8bit", "awq",
                                           "compressed-tensors", "compressed-tensors-old"));

TEST(Quantizers, RoundAsTheFormatsOwnToolsDo) {
  const RawTensors results = read_safetensors_file(fixture("encodings/quantized.safetensors"));
  const StoredMatrixPtr source = matrix_of(results.at("source"));
  const auto expected = [&](const char* name) { return matrix_of(results.at(name))->decode(); };
  EXPECT_EQ(quantize(source, Quantization::ggml("Q4_0"))->decode(), expected("Q4_0"));
  EXPECT_EQ(quantize(source, Quantization::ggml("Q8_0"))->decode(), expected("Q8_0"));
  EXPECT_EQ(quantize(source, Quantization::nf4())->decode(), expected("nf4"));
  EXPECT_EQ(quantize(source, Quantization::affine(4, 64))->decode(), expected("affine_4"));
  EXPECT_EQ(quantize(source, Quantization::affine(8, 64))->decode(), expected("affine_8"));
}

TEST(Quantizers, WriteTheBlocksThatLlamaCppDoes) {
  const RawTensors results = read_safetensors_file(fixture("encodings/k-quants.safetensors"));
  const StoredMatrixPtr source = matrix_of(results.at("source"));
  for (const char* name : {"Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"}) {
    const GgmlType& type = *find_ggml_type_named(name);
    const StoredMatrixPtr ours = quantize(source, Quantization::ggml(name));
    const FileBytes& blocks = results.at(name).bytes;
    const StoredMatrixPtr theirs = ggml_matrix(type, blocks, source->rows(), source->columns());
    EXPECT_EQ(ours->bytes(), theirs->bytes()) << name;
    EXPECT_EQ(ours->decode(), theirs->decode()) << name;

    std::string joined(blocks.size(), '\0');
    FieldBuffer buffer(source->columns());
    for (int64_t row = 0; row < source->rows(); ++row) {
      theirs->split_row(row, buffer.fields());
      type.join_blocks(buffer.fields(), source->columns() / type.block_columns,
                       reinterpret_cast<std::byte*>(&joined[row * joined.size() / source->rows()]));
    }
    EXPECT_EQ(joined, blocks.text()) << name;
  }
}

TEST(ResidentWeights, StayWithinATenthOfTheFile) {
  const auto backend = open_backend({});
  for (const char* model :
       {"types.gguf", "mlx", "mlx-nvfp4", "bitsandbytes", "gptq", "awq", "compressed-tensors"}) {
    for (const auto& [name, tensor] : read_checkpoint(fixture("encodings") / model).tensors) {
      // Rows are padded to 64, so repeat the first until there are that many.
      const StoredMatrixPtr panel = select_rows(tensor.matrix, std::vector<int64_t>(64));
      if (panel->columns() < 256) continue;  // Too short for its padding to be negligible.
      const double allowance = 1.1;
      EXPECT_LE(backend->load(panel)->bytes(), allowance * panel->bytes()) << name;
    }
  }
}

}  // namespace
}  // namespace bitlens::testing
