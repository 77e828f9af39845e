// What the specifications of GGUF, safetensors and its schemes say, on files that are written out
// here.

#include <gtest/gtest.h>

#include "bitlens/inspect.h"
#include "bitlens/log.h"
#include "bitlens/matrix.h"
#include "bitlens/model.h"
#include "bitlens/tokenizer.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

class WrittenFiles : public ::testing::Test {
 protected:
  /// Two tensors of 64 bytes, "first" and "other".
  static std::string gguf(const Json& metadata = Json::object()) {
    const std::string data(64, '\0');
    return GgufWriter::write(metadata, {{"first", {16}, 0, data}, {"other", {16}, 0, data}});
  }

  /// After a vector's name come its rank, its size and its type.
  static std::string gguf_with_offset(char offset) {
    std::string file = gguf();
    file[file.find("other") + 5 + 4 + 8 + 4] = offset;
    return file;
  }

  static std::string safetensors(const std::string& header, const std::string& data) {
    return bytes_of<uint64_t>({header.size()}) + header + data;
  }

  auto inspecting(const char* name, const std::string& content) const {
    return [path = folder_.write(name, content)] { return inspect(path); };
  }

  auto loading_gguf(const Json& metadata) const {
    return [path = folder_.write("a.gguf", gguf(metadata))] { Model::load(path); };
  }

  /// The last warning that `action` gives.
  static std::string warning_of(const std::function<void()>& action) {
    auto warning = std::make_shared<std::string>();
    set_log_handler([=](LogLevel /*level*/, std::string_view message) { *warning = message; });
    action();
    set_log_handler({});
    return *warning;
  }

  /// One row of 8 inputs in the word 0x99999999, which both 3 and 4 bits would fill.
  std::vector<float> compressed(const Json& groups) const {
    SafetensorsWriter file;
    file.add("a.weight_packed", "I32", {1, 1}, bytes_of<uint32_t>({0x99999999}));
    file.add("a.weight_scale", "F32", {1, 1}, bytes_of<float>({1}));
    file.add("a.weight_shape", "I64", {2}, bytes_of<int64_t>({1, 8}));
    folder_.write("config.json", Json{{"quantization_config", {{"config_groups", groups}}}}.dump());
    std::filesystem::remove(folder_.path() / "model.safetensors");
    folder_.write("model.safetensors", file.finish());
    return TensorFile(folder_.path()).matrix("a.weight").decode();
  }

  /// A layer of 64 inputs and 8 outputs, in two groups. Every code is 11.
  QuantizedMatrix gptq(const char* format, uint32_t stored_zero, float second_scale,
                       const std::vector<int32_t>& groups, int threads = 1) const {
    std::vector<float> scales(8, 0.5F);
    scales.resize(16, second_scale);
    SafetensorsWriter file;
    file.add("a.qweight", "I32", {8, 8}, bytes_of(std::vector<uint32_t>(64, 0xbbbbbbbb)));
    file.add("a.qzeros", "I32", {2, 1}, bytes_of(std::vector(2, stored_zero * 0x11111111)));
    file.add("a.scales", "F32", {2, 8}, bytes_of(scales));
    if (!groups.empty()) file.add("a.g_idx", "I32", {64}, bytes_of(groups));
    const Json settings = {{"quant_method", "gptq"},
                           {"checkpoint_format", format},
                           {"group_size", 32},
                           {"desc_act", !groups.empty()}};
    folder_.write("config.json", Json{{"quantization_config", settings}}.dump());
    std::filesystem::remove(folder_.path() / "model.safetensors");
    folder_.write("model.safetensors", file.finish());
    return TensorFile(folder_.path(), {.math = Math::exact, .threads = threads}).matrix("a.weight");
  }

  const TemporaryFolder folder_;
};

TEST_F(WrittenFiles, GgufTensorsAreAlignedAndApart) {
  EXPECT_EQ(inspecting("a.gguf", gguf_with_offset(64))().tensors.size(), 2);
  EXPECT_THAT(inspecting("a.gguf", gguf_with_offset(60)), FailsWith("other", "multiple of 32"));
  EXPECT_THAT(inspecting("a.gguf", gguf_with_offset(32)), FailsWith("first and other overlap"));
}

TEST_F(WrittenFiles, GgufValuesMustBeValid) {
  std::string file = gguf({{"flag", true}});
  file[file.find("flag") + 4 + 4] = 2;
  EXPECT_THAT(inspecting("a.gguf", file), FailsWith("boolean of 0 or 1", "found 2"));
  EXPECT_THAT(inspecting("a.gguf", gguf({{"split.count", "three"}})), FailsWith("split.count"));
  const Json deep = {{"general.architecture", "llama"},
                     {"llama.block_count", 1},
                     {"llama.feed_forward_length", std::vector(5000, 1)}};
  EXPECT_THAT(inspecting("a.gguf", gguf(deep)), FailsWith("at most 4096 layers, found 5000"));
}

TEST_F(WrittenFiles, BytesAfterTheLastGgufTensorGetAWarning) {
  EXPECT_EQ(warning_of(inspecting("a.gguf", gguf() + std::string(31, '\0'))), "");
  EXPECT_THAT(warning_of(inspecting("a.gguf", gguf() + std::string(32, '\0'))),
              ::testing::HasSubstr("32 bytes follow the last tensor"));
}

TEST_F(WrittenFiles, ALaterQuantizationVersionGetsAWarning) {
  const char* key = "general.quantization_version";
  EXPECT_EQ(warning_of(inspecting("a.gguf", gguf({{key, 2}}))), "");
  EXPECT_THAT(warning_of(inspecting("a.gguf", gguf({{key, 3}}))),
              ::testing::HasSubstr("quantization_version is 3"));
}

TEST_F(WrittenFiles, OnlyKnownTensorLayoutsAreRead) {
  const auto with_layout = [&](const char* layout) {
    return loading_gguf({{"general.architecture", "llama"},
                         {"llama.block_count", 1},
                         {"llama.attention.head_count", 1},
                         {"llama.tensor_data_layout", layout}});
  };
  EXPECT_THAT(with_layout("transposed"), FailsWith("unknown settings", "tensor_data_layout"));
  for (const char* known : {"reference", "Meta AI original pth"})
    EXPECT_THAT(with_layout(known), FailsWith("is missing"));  // It got as far as the sizes.
}

TEST_F(WrittenFiles, GgufFilesThatAccompanyAModelAreNamed) {
  EXPECT_THAT(loading_gguf({{"general.type", "adapter"}, {"general.architecture", "llama"}}),
              FailsWith("a.gguf", "LoRA adapter"));
  EXPECT_THAT(loading_gguf({{"general.architecture", "clip"}}), FailsWith("mmproj"));
  EXPECT_THAT(loading_gguf({{"general.type", "imatrix"}}), FailsWith("importance matrix"));
}

TEST_F(WrittenFiles, AGgufVocabularyWithoutScoresMergesFromTheLeft) {
  Json metadata = {{"tokenizer.ggml.model", "llama"},
                   {"tokenizer.ggml.add_space_prefix", false},
                   {"tokenizer.ggml.add_bos_token", false},
                   {"tokenizer.ggml.tokens", {"<unk>", "<s>", "</s>", "a", "b", "c", "bc", "ab"}}};
  std::vector<Token> tokens;
  const auto encode = [&] {
    tokens = Tokenizer::load(folder_.write("a.gguf", gguf(metadata))).encode("abc");
  };
  EXPECT_THAT(warning_of(encode), ::testing::HasSubstr("scores is missing"));
  EXPECT_THAT(tokens, ::testing::ElementsAre(7, 5));
  metadata["tokenizer.ggml.scores"] = {0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -1.0, -2.0};
  EXPECT_EQ(warning_of(encode), "");
  EXPECT_THAT(tokens, ::testing::ElementsAre(3, 6));
}

TEST_F(WrittenFiles, SafetensorsGiveEveryByteToOneTensor) {
  const char* name = "model.safetensors";
  const std::string first = R"("a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]})";
  const std::string second = R"("a": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]})";
  EXPECT_EQ(
      inspecting(name, safetensors("{" + first + "}  ", {'a', 'b', 'c', 'd', 0}))().tensors.size(),
      1);
  const std::string both = first + "," + second;
  for (const std::string& entries : {first, second, both})
    EXPECT_THAT(inspecting(name, safetensors("{" + entries + "}", "abcdefgh")),
                FailsWith(name, "damaged"));
}

TEST_F(WrittenFiles, SafetensorsOfEveryDtypeAreListed) {
  const std::map<std::string, size_t> bytes_of_four = {
      {"F4", 2},          {"F6_E2M3", 3},     {"F6_E3M2", 3}, {"BOOL", 4},
      {"F8_E4M3FNUZ", 4}, {"F8_E5M2FNUZ", 4}, {"I16", 8},     {"C64", 32}};
  for (const auto& [dtype, bytes] : bytes_of_four) {
    SafetensorsWriter file;
    file.add("a", dtype.c_str(), {4}, std::string(bytes, '\0'));
    file.add("empty", dtype.c_str(), {0, 3}, "");
    EXPECT_EQ(inspecting("model.safetensors", file.finish())().tensors.at(0).encoding, dtype);
  }
  SafetensorsWriter odd;
  odd.add("a", "F4", {3}, "x");
  EXPECT_THAT(inspecting("model.safetensors", odd.finish()), FailsWith("not whole bytes"));
}

TEST_F(WrittenFiles, GptqStoresItsZerosLessOneOnlyInVersion1) {
  EXPECT_THAT(gptq("gptq", 7, 0.5F, {}).decode(), ::testing::Each(1.5F));
  EXPECT_THAT(gptq("gptq_v2", 8, 0.5F, {}).decode(), ::testing::Each(1.5F));
}

TEST_F(WrittenFiles, GptqColumnsTakeTheGroupsThatTheirIndexNames) {
  std::vector<int32_t> groups;
  std::vector<float> input;
  float product = 0;
  for (int column = 0; column < 64; ++column) {
    groups.push_back(column % 2);
    input.push_back(static_cast<float>(column));
    product += input.back() * (column % 2 == 0 ? 1.5F : 6.0F);
  }
  for (const int threads : {1, 3})
    EXPECT_THAT(gptq("gptq", 7, 2, groups, threads).multiply(input), ::testing::Each(product));
}

TEST_F(WrittenFiles, CompressedTensorsPreferTheGroupThatNamesAModule) {
  const auto group = [](int bits, const Json& target) {
    return Json{{"weights", {{"num_bits", bits}, {"strategy", "channel"}}},
                {"targets", Json::array({target})}};
  };
  EXPECT_THAT(compressed({{"0", group(3, "Linear")}, {"1", group(4, "a")}}), ::testing::Each(1));
  // From its low end, the word is the 3-bit codes 1, 3, 6, 4, 1, 3, 6, 4, and 4 stands for zero.
  EXPECT_THAT(compressed({{"0", group(4, "Linear")}, {"1", group(3, "a")}}),
              ::testing::ElementsAre(-3, -1, 2, 0, -3, -1, 2, 0));
  const Json mistyped = {{"0", group(4, 7)}, {"1", group(3, "a")}};
  EXPECT_THAT([&] { compressed(mistyped); }, FailsWith("targets", "a list of strings"));
  Json many;
  for (int index = 0; index < 257; ++index) many[std::to_string(index)] = group(4, "a");
  EXPECT_THAT([&] { compressed(many); }, FailsWith("at most 256 config_groups"));
}

}  // namespace
}  // namespace bitlens::testing
