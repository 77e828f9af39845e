// Holds every encoding against what gguf, MLX and bitsandbytes themselves decode.

#include <gtest/gtest.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/containers/safetensors_file.h"
#include "encodings/dense.h"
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
  const Checkpoint checkpoint = open_checkpoint(fixture("encodings") / GetParam());
  const auto backend = open_backend({.math = Math::exact});
  ASSERT_GE(checkpoint.tensors.size(), 7);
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

INSTANTIATE_TEST_SUITE_P(Every, Encodings, ::testing::Values("types.gguf", "mlx", "bitsandbytes"));

TEST(Quantizers, RoundAsTheFormatsOwnToolsDo) {
  const RawTensors results = read_safetensors_file(fixture("encodings/quantized.safetensors"));
  const StoredMatrixPtr source = matrix_of(results.at("source"));
  const auto expected = [&](const char* name) { return matrix_of(results.at(name))->decode(); };
  EXPECT_EQ(quantize_q4_0(source)->decode(), expected("Q4_0"));
  EXPECT_EQ(quantize_q8_0(source)->decode(), expected("Q8_0"));
  EXPECT_EQ(quantize_nf4(source)->decode(), expected("nf4"));
  EXPECT_EQ(quantize_affine(source, 4, 64)->decode(), expected("affine_4"));
  EXPECT_EQ(quantize_affine(source, 8, 64)->decode(), expected("affine_8"));
}

TEST(ResidentWeights, TakeTheBitsThatTheFileDoes) {
  const auto backend = open_backend({});
  for (const char* model : {"types.gguf", "mlx", "bitsandbytes"}) {
    for (const auto& [name, tensor] : open_checkpoint(fixture("encodings") / model).tensors) {
      // Rows are padded to 64, so repeat the first until there are that many.
      const StoredMatrixPtr panel = select_rows(tensor.matrix, std::vector<int64_t>(64));
      const double allowance = name == "double.weight" ? 1.1 : 1;  // Its scales become f32.
      EXPECT_LE(backend->load(panel)->bytes(), allowance * panel->bytes()) << name;
    }
  }
}

}  // namespace
}  // namespace bitlens::testing
