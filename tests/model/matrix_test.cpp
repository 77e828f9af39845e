#include "bitlens/matrix.h"

#include <gtest/gtest.h>

#include <numeric>

#include "checkpoint/containers/safetensors_file.h"
#include "encodings/dense.h"
#include "model/models.h"
#include "support/errors.h"
#include "support/matrices.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

Values product_in_double(const Values& input, const Values& stored, int64_t inputs,
                         Orientation orientation) {
  const int64_t outputs = std::ssize(stored) / inputs;
  Values result;
  for (int64_t first = 0; first < std::ssize(input); first += inputs) {
    for (int64_t out = 0; out < outputs; ++out) {
      double sum = 0;
      for (int64_t in = 0; in < inputs; ++in) {
        sum += double{input[first + in]} *
               stored[orientation == Orientation::out_in ? out * inputs + in : in * outputs + out];
      }
      result.push_back(static_cast<float>(sum));
    }
  }
  return result;
}

TEST(QuantizedMatrices, MultiplyEitherWayAsTheirOwnPackagesValuesDo) {
  const RawTensors expected = read_safetensors_file(fixture("encodings/expected.safetensors"));
  std::mt19937 random;
  for (const std::string container : {"types.gguf", "mlx", "bitsandbytes", "gptq", "awq"}) {
    const TensorFile file(fixture("encodings") / container, {.math = Math::exact});
    for (const TensorInfo& tensor : file.tensors()) {
      const RawTensor& raw = expected.at(std::string(container).append("/").append(tensor.name));
      const Values values =
          dense_matrix(raw.bytes, DType::f32, raw.shape[0], raw.shape[1])->decode();
      for (const Orientation orientation : {Orientation::out_in, Orientation::in_out}) {
        const QuantizedMatrix matrix = file.matrix(tensor.name, orientation);
        ASSERT_EQ(matrix.inputs(), raw.shape[orientation == Orientation::out_in ? 1 : 0]);
        const Values input = random_values(random, 3 * matrix.inputs());
        EXPECT_LT(worst_error(matrix.multiply(input),
                              product_in_double(input, values, matrix.inputs(), orientation), 1),
                  1e-5)
            << tensor.name;
      }
    }
  }
}

TEST(QuantizedMatrices, StayQuantizedAndConvertTheirInput) {
  const TensorFile file(Case("llama-gguf-q4-k-m").model);
  const QuantizedMatrix matrix = file.matrix("blk.0.attn_output.weight", Orientation::in_out);
  EXPECT_EQ(matrix.encoding(), "Q4_K");
  EXPECT_EQ(matrix.resident_bytes(), matrix.inputs() * matrix.outputs() * 9 / 16);

  std::mt19937 random;
  for (const DType dtype : {DType::bf16, DType::f16}) {
    Values input = random_values(random, 600 * matrix.inputs());
    std::vector<uint16_t> halves;
    for (float& value : input) value = from_bits(halves.emplace_back(to_bits(value, dtype)), dtype);
    EXPECT_EQ(matrix.multiply(std::as_bytes(std::span(halves)), dtype), matrix.multiply(input));
  }
  EXPECT_THAT([&] { matrix.multiply(Values(3)); }, FailsWith("expected vectors of"));
  EXPECT_THAT([&] { file.matrix("nothing"); }, FailsWith("no tensor named nothing"));
}

TEST(DiffusionFiles, AreListedInTheirOriginalShapes) {
  // Q8_0 blocks with a scale of 1, whose codes count upwards.
  std::string blocks;
  Values values;
  for (int i = 0; i < 512; ++i) {
    if (i % 32 == 0) blocks += bytes_of<uint16_t>({0x3c00});
    blocks.push_back(static_cast<char>(i % 100));
    values.push_back(static_cast<float>(i % 100));
  }
  const TemporaryFolder folder;
  const auto write = [&](const std::vector<int>& original) {
    return folder.write(
        "unet.gguf", GgufWriter::write({{"comfy.gguf.orig_shape.proj.weight", original}},
                                       {{"patch.weight", {8, 4, 1, 2, 2}, 0, bytes_of(Values(128))},
                                        {"proj.weight", {2, 256}, 8, blocks}}));
  };
  const CheckpointInfo info = inspect(write({8, 64}));
  EXPECT_EQ(info.shape.family, "");
  EXPECT_THAT(info.tensors.at(0).shape, ::testing::ElementsAre(8, 4, 1, 2, 2));
  EXPECT_THAT(info.tensors.at(1).shape, ::testing::ElementsAre(8, 64));
  EXPECT_THAT([&] { Model::load(write({8, 64})); }, FailsWith("not a language model"));

  for (const int columns : {64, 4}) {  // Rows of whole blocks, and rows within one.
    const QuantizedMatrix matrix =
        TensorFile(write({512 / columns, columns}), {.math = Math::exact}).matrix("proj.weight");
    EXPECT_EQ(matrix.decode(), values);
    EXPECT_EQ(matrix.multiply(Values(columns, 1))[1],
              std::accumulate(&values[columns], &values[columns] + columns, 0.0F));
  }
  EXPECT_THAT([&] { inspect(write({8, 65})); }, FailsWith("proj.weight", "[2, 256]", "[8, 65]"));
}

}  // namespace
}  // namespace bitlens::testing
