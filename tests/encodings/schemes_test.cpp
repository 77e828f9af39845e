// Holds FP8, NVFP4, MXFP4 and AutoRound files against decoders written from their definitions.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "checkpoint/raw_checkpoint.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/matrices.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

using Bytes = std::vector<uint8_t>;
using Shape = std::vector<int64_t>;

/// The value of a sign, an exponent and a mantissa, as the OCP's specification defines it.
float minifloat(int code, int exponent_bits, int mantissa_bits) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int exponent = (code >> mantissa_bits) % (1 << exponent_bits);
  const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
  const double size =
      exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  return static_cast<float>(code >> (exponent_bits + mantissa_bits) != 0 ? -size : size);
}

float nibble_at(const Bytes& codes, int64_t index) {
  return minifloat(codes[index / 2] >> (index % 2 * 4) & 15, 2, 1);
}

const Json kFp8 = {{"quant_method", "fp8"}, {"weight_block_size", {128, 128}}};
const Json kModelOpt = {{"quant_method", "modelopt"}};
const Json kMxfp4 = {{"quant_method", "mxfp4"}};
const Json kCompressed = {{"quant_method", "compressed-tensors"}, {"format", "mixed-precision"}};

Json compressed_with(const Json& weights) {
  Json settings = kCompressed;
  settings["config_groups"]["0"]["weights"] = weights;
  return settings;
}

class Schemes : public ::testing::Test {
 protected:
  /// Adds random bytes. None is NaN as E4M3, and as a scale each is from 2^−7 to 2^8.
  Bytes add_bytes(const std::string& name, const char* dtype, const Shape& shape) {
    Bytes bytes(count_of(shape));
    const bool is_e4m3 = std::string_view(dtype) == "F8_E4M3";
    for (uint8_t& byte : bytes) {
      byte = name.ends_with("_scales") ? 120 + random_() % 16 : random_() % 256;
      if (is_e4m3 && byte % 128 == 127) --byte;
    }
    file_.add(name, dtype, shape, bytes_of(bytes));
    return bytes;
  }

  Values add_floats(const std::string& name, const Shape& shape) {
    Values values = random_values(random_, count_of(shape));
    file_.add(name, "F32", shape, bytes_of(values));
    return values;
  }

  /// Reads what was added, and starts a new file.
  StoredTensors read(const Json& settings) {
    const std::string name = std::to_string(++files_);
    folder_.write(name + "/config.json", Json{{"quantization_config", settings}}.dump());
    folder_.write(name + "/model.safetensors", std::exchange(file_, {}).finish());
    return read_checkpoint(folder_.path() / name).tensors;
  }

  std::string problem(const Json& settings, const char* name = "a.weight") {
    return read(settings).at(name).problem;
  }

  void expect_values(const StoredTensor& tensor, const Values& values) const {
    ASSERT_NE(tensor.matrix, nullptr) << tensor.problem;
    EXPECT_EQ(tensor.matrix->decode(), values);
    const auto resident = backend_->load(tensor.matrix);
    EXPECT_EQ(resident_values(*backend_, *resident), values);
    EXPECT_EQ(multiplied_values(*backend_, *resident), values);
  }

  void expect_fp8(const Json& settings, const char* scales_name, const Shape& shape,
                  const Shape& block, const Shape& scales_shape) {
    SCOPED_TRACE(settings.dump());
    const Bytes codes = add_bytes("a.weight", "F8_E4M3", shape);
    const Values scales = add_floats(scales_name, scales_shape);
    Values values(codes.size());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t scale =
          i / shape[1] / block[0] * divide_up(shape[1], block[1]) + i % shape[1] / block[1];
      values[i] = minifloat(codes[i], 4, 3) * scales[scale];
    }
    expect_values(read(settings).at("a.weight"), values);
  }

  /// Adds all of an NVFP4 module but its global scale, and returns its values under `multiplier`.
  Values add_nvfp4(const char* codes_name, int64_t columns, float multiplier) {
    const Bytes codes = add_bytes(codes_name, "U8", {5, columns / 2});
    const Bytes scales = add_bytes("a.weight_scale", "F8_E4M3", {5, columns / 16});
    Values values(5 * columns);
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = nibble_at(codes, i) * (minifloat(scales[i / 16], 4, 3) * multiplier);
    return values;
  }

  static int64_t count_of(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }

  TemporaryFolder folder_;
  SafetensorsWriter file_;
  int files_ = 0;
  std::mt19937 random_{1};
  std::shared_ptr<Backend> backend_ = open_backend({.math = Math::exact});
};

TEST_F(Schemes, Fp8BlocksAreShortAtTheEdges) {
  expect_fp8(kFp8, "a.weight_scale_inv", {130, 288}, {128, 128}, {2, 3});
  expect_fp8(kFp8, "a.weight_scale_inv", {3, 136}, {128, 128}, {1, 2});
  expect_fp8(compressed_with({{"strategy", "block"}, {"block_structure", {4, 64}}}),
             "a.weight_scale", {6, 96}, {4, 64}, {2, 2});
  expect_fp8(compressed_with({{"strategy", "group"}, {"group_size", 32}}), "a.weight_scale",
             {3, 96}, {1, 32}, {3, 3});
}

TEST_F(Schemes, Fp8HasAScaleForEachRowOrForAll) {
  expect_fp8(kCompressed, "a.weight_scale", {5, 288}, {1, 288}, {5, 1});
  expect_fp8(kCompressed, "a.weight_scale", {5, 40}, {5, 40}, {1});
  expect_fp8(kModelOpt, "a.weight_scale", {5, 64}, {1, 64}, {5});
  expect_fp8({{"quant_algo", "FP8"}}, "a.weight_scale", {5, 64}, {5, 64}, {});
  expect_fp8({{"quant_method", "fp8"}}, "a.weight_scale_inv", {5, 160}, {5, 160}, {});
  expect_fp8({{"quant_method", "fbgemm_fp8"}}, "a.weight_scale", {5, 160}, {1, 160}, {5, 1});
}

TEST_F(Schemes, Nvfp4IsMultipliedOrDividedByItsGlobalScale) {
  for (const int64_t columns : {48, 288}) {
    Values values = add_nvfp4("a.weight", columns, 0.3F);
    file_.add("a.weight_scale_2", "F32", {}, bytes_of<float>({0.3F}));
    expect_values(read(kModelOpt).at("a.weight"), values);

    values = add_nvfp4("a.weight_packed", columns, 1 / 0.3F);
    file_.add("a.weight_global_scale", "F32", {1}, bytes_of<float>({0.3F}));
    expect_values(read(kCompressed).at("a.weight"), values);
  }
}

TEST_F(Schemes, Mxfp4BlocksAndScalesBecomeOneStack) {
  const Bytes codes = add_bytes("a_blocks", "U8", {2, 3, 2, 16});
  const Bytes scales = add_bytes("a_scales", "U8", {2, 3, 2});
  Values values(2 * codes.size());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = std::ldexp(nibble_at(codes, i), scales[i / 32] - 127);
  const StoredTensors tensors = read(kMxfp4);
  EXPECT_EQ(tensors.size(), 1);
  EXPECT_EQ(tensors.at("a").shape, (Shape{2, 3, 64}));
  expect_values(tensors.at("a"), values);
}

TEST_F(Schemes, FloatsMixByModuleAndStayWithinATenthOfTheFile) {
  add_bytes("a.weight_packed", "U8", {64, 128});
  add_bytes("a.weight_scale", "F8_E4M3", {64, 16});
  add_bytes("b.weight", "F8_E4M3", {64, 256});
  add_floats("b.weight_scale", {1, 2});
  add_floats("c.weight", {64, 256});
  for (const char* name :
       {"a.weight_global_scale", "a.input_global_scale", "b.input_scale", "b.k_scale", "b.v_scale"})
    add_floats(name, {1});
  std::vector<std::string> encodings;
  encodings.reserve(3);
  for (const auto& [name, tensor] :
       read(compressed_with({{"strategy", "block"}, {"block_structure", {128, 128}}}))) {
    encodings.push_back(tensor.encoding);
    EXPECT_LE(backend_->load(tensor.matrix)->bytes(), 1.1 * tensor.bytes) << name;
  }
  EXPECT_THAT(encodings, ::testing::ElementsAre("nvfp4", "fp8_128x128", "F32"));
}

TEST_F(Schemes, MissingOrMisshapenScalesAreNamed) {
  using ::testing::HasSubstr;
  add_bytes("a.weight", "F8_E4M3", {130, 256});
  EXPECT_THAT(problem(kFp8), HasSubstr("a.weight_scale_inv is missing"));

  add_bytes("a.weight", "F8_E4M3", {130, 256});
  add_floats("a.weight_scale_inv", {1, 2});
  EXPECT_THAT(problem(kFp8), HasSubstr("[2, 2] for blocks of 128x128, found [1, 2]"));

  add_bytes("a.weight", "F8_E4M3", {2, 96});
  add_floats("a.weight_scale", {2, 2});
  EXPECT_THAT(problem(compressed_with({{"strategy", "group"}, {"group_size", 48}})),
              HasSubstr("FP8 in blocks of 48 columns"));

  add_nvfp4("a.weight", 32, 1);
  EXPECT_THAT(problem(kModelOpt), HasSubstr("a.weight_scale_2 is missing"));

  add_nvfp4("a.weight_packed", 32, 1);
  add_floats("a.weight_global_scale", {2});
  EXPECT_THAT(problem(kCompressed), HasSubstr("expected one float, found F32 [2]"));

  add_bytes("a.weight", "U8", {2, 16});
  add_bytes("a.weight_scale", "F8_E4M3", {2, 1});
  EXPECT_THAT(problem(kModelOpt), HasSubstr("expected F8_E4M3 [2, 2], found F8_E4M3 [2, 1]"));

  add_bytes("a_blocks", "U8", {2, 3, 2, 16});
  add_bytes("a_scales", "U8", {2, 3, 1});
  EXPECT_THAT(problem(kMxfp4, "a"), HasSubstr("a_scales: expected U8 [2, 3, 2]"));
}

TEST_F(Schemes, NansAreRefusedWhenTheWeightsLoad) {
  StoredMatrixPtr matrix;
  const auto load = [&] { backend_->load(matrix); };
  for (const char nan : {'\x7f', '\xff'}) {
    file_.add("a.weight", "F8_E4M3", {2, 32}, std::string(63, 1) + nan);
    add_floats("a.weight_scale_inv", {1, 1});
    matrix = read(kFp8).at("a.weight").matrix;
    EXPECT_THAT(load, FailsWith("a.weight", "row 1", "a code that is NaN"));
  }
  add_bytes("a.weight", "F8_E4M3", {2, 32});
  file_.add("a.weight_scale_inv", "F32", {1, 1}, bytes_of<float>({INFINITY}));
  matrix = read(kFp8).at("a.weight").matrix;
  EXPECT_THAT(load, FailsWith("a.weight", "a scale that is not finite"));

  add_nvfp4("a.weight_packed", 32, 1);
  file_.add("a.weight_global_scale", "F32", {1}, bytes_of<float>({0}));
  matrix = read(kCompressed).at("a.weight").matrix;
  EXPECT_THAT(load, FailsWith("a.weight", "global scale"));

  add_bytes("a_blocks", "U8", {1, 2, 1, 16});
  file_.add("a_scales", "U8", {1, 2, 1}, "\x7f\xff");
  matrix = read(kMxfp4).at("a").matrix;
  EXPECT_THAT(load, FailsWith("row 1", "a scale that is NaN"));
}

TEST_F(Schemes, AutoRoundFollowsItsPackingAndEachModulesSettings) {
  // Every code is 9 and every stored zero 6. The 192 inputs have a scale of 1, and then of 2.
  const auto with = [&](const std::string& packing, const Json& extra) {
    file_.add("a.qweight", "I32", packing.ends_with("awq") ? Shape{192, 1} : Shape{24, 8},
              std::string(768, '\x99'));
    file_.add("a.qzeros", "I32", {2, 1}, std::string(8, '\x66'));
    file_.add("a.scales", "F32", {2, 8}, bytes_of(Values(8, 1)) + bytes_of(Values(8, 2)));
    return Json{{"quant_method", "auto-round"},
                {"packing_format", packing},
                {"bits", 8},
                {"group_size", 32},
                {"extra_config", {{"a", extra}}}};
  };
  for (const auto& [packing, level] :
       {std::pair("auto_round:auto_gptq", 2.0F), std::pair("auto_round", 3.0F),
        std::pair("auto_round:auto_awq", 3.0F)}) {
    Values values(1536);
    for (size_t i = 0; i < values.size(); ++i) values[i] = i % 192 < 128 ? level : 2 * level;
    expect_values(read(with(packing, {{"bits", 4}, {"group_size", 128}})).at("a.weight"), values);
  }
  using ::testing::HasSubstr;
  EXPECT_THAT(problem(with("auto_round", {{"bits", 4}})), HasSubstr("groups of 32"));
  EXPECT_THAT(problem(with("auto_round", {{"bits", 2}, {"group_size", 128}})),
              HasSubstr("gives it 2 bits, but it has 4"));
  EXPECT_THAT(problem(with("auto_round", {{"data_type", "mx_fp"}})), HasSubstr("mx_fp"));
  const Json floats = with("auto_round:llm_compressor", Json::object());
  EXPECT_THAT([&] { read(floats); }, FailsWith("unsupported", "auto_round:llm_compressor"));
}

TEST_F(Schemes, AnAdapterIsRefusedBesideItsBaseAndListedAlone) {
  add_floats("a.lora_A.weight", {1, 4});
  folder_.write("adapter_config.json", "{}");
  const auto weights = folder_.write("adapter_model.safetensors", file_.finish());
  EXPECT_TRUE(read_checkpoint(weights).tensors.contains("a.lora_A.weight"));
  folder_.write("config.json", "{}");
  EXPECT_THAT([&] { read_checkpoint(folder_.path()); }, FailsWith("adapter_config.json"));
}

}  // namespace
}  // namespace bitlens::testing
