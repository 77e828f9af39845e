#include <gtest/gtest.h>

#include "base/files.h"
#include "base/text/json.h"
#include "checkpoint/containers/gguf_file.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/ggml_types.h"
#include "model/models.h"
#include "support/errors.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

/// A GGUF case taken apart, to be written again in other ways.
class RewrittenGguf : public ::testing::Test {
 protected:
  explicit RewrittenGguf(const char* name = "llama-gguf-q4-k-m") : original_(name) {
    const GgufFile file = GgufFile::open(original_.model);
    metadata_ = file.metadata;
    for (const GgufFile::Entry& entry : file.tensors) {
      const size_t size = ggml_bytes(find_ggml_type(entry.type), 1, element_count(entry.shape));
      tensors_.push_back({entry.name, entry.shape, entry.type,
                          std::string(file.bytes.text().substr(entry.offset, size))});
    }
  }

  void expect_original_logits(const std::filesystem::path& path) const {
    EXPECT_EQ(all_logits(path, original_.tokens), all_logits(original_.model, original_.tokens));
  }

  const Case original_;
  const TemporaryFolder folder_;
  Json metadata_;
  std::vector<GgufTensor> tensors_;
};

TEST_F(RewrittenGguf, RunsInEveryVersion) {
  for (const uint32_t version : {1, 2, 3}) {
    expect_original_logits(
        folder_.write("model.gguf", GgufWriter::write(metadata_, tensors_, version)));
  }
}

TEST_F(RewrittenGguf, RunsInThreePartsButNotInTwoOfThem) {
  const auto name = [](int part) {
    return "model-0000" + std::to_string(part + 1) + "-of-00003.gguf";
  };
  const int64_t count = std::ssize(tensors_);
  for (int part = 0; part < 3; ++part) {
    Json own = part == 0 ? metadata_ : Json::object();
    own.update({{"split.no", part}, {"split.count", 3}, {"split.tensors.count", count}});
    folder_.write(name(part), GgufWriter::write(own, {tensors_.begin() + count * part / 3,
                                                      tensors_.begin() + count * (part + 1) / 3}));
  }
  expect_original_logits(folder_.path() / name(0));
  expect_original_logits(folder_.path() / name(2));
  expect_original_logits(folder_.path());
  std::filesystem::remove(folder_.path() / name(1));
  EXPECT_THAT([&] { Model::load(folder_.path() / name(0)); }, FailsWith(name(1)));
}

TEST_F(RewrittenGguf, IsRefusedWithRotatedWeights) {
  metadata_["prism.hadamard.version"] = 1;
  const auto path = folder_.write("model.gguf", GgufWriter::write(metadata_, tensors_));
  EXPECT_THAT([&] { Model::load(path); }, FailsWith("prism.hadamard"));
}

class UnquantizedGguf : public RewrittenGguf {
 protected:
  UnquantizedGguf() : RewrittenGguf("families/gemma-gguf") {}
};

TEST_F(UnquantizedGguf, RunsWithQKAndVFused) {
  const auto take = [&](const std::string& name) {
    const auto found = std::ranges::find(tensors_, name, &GgufTensor::name);
    GgufTensor tensor = *found;
    tensors_.erase(found);
    return tensor;
  };
  GgufTensor fused = take("blk.1.attn_q.weight");
  fused.name = "blk.1.attn_qkv.weight";
  for (const GgufTensor& plane : {take("blk.1.attn_k.weight"), take("blk.1.attn_v.weight")}) {
    fused.shape[0] += plane.shape[0];
    fused.bytes += plane.bytes;
  }
  tensors_.push_back(fused);
  expect_original_logits(folder_.write("model.gguf", GgufWriter::write(metadata_, tensors_)));
}

TEST(LegacyFiles, HaveTheirVocabularyAndInferWhatTheHeaderOmits) {
  for (const std::string name : {"legacy/ggml-f16", "legacy/ggmf-q4", "legacy/ggjt3-q4"}) {
    const Json description = read_json_object(fixture(name) / "case.json");
    const Model model = Model::load(Case(name).model);
    std::vector<Token> expected = description.at("text_tokens");
    expected.insert(expected.begin(), 1);
    EXPECT_EQ(model.tokenizer().encode(description.at("text").get<std::string>()), expected)
        << name;
    EXPECT_EQ(model.info().dtype, name.ends_with("f16") ? DType::f16 : DType::f32) << name;
  }
}

TEST(LegacyFiles, AreRefusedWhenCutOrOfAnUnknownKind) {
  const TemporaryFolder folder;
  const auto loading = [&](const std::string& content) {
    return [path = folder.write("model.bin", content)] { Model::load(path); };
  };
  const std::string whole = read_file(Case("legacy/ggjt1-q4").model);
  for (const size_t size : {size_t{6}, size_t{300}, whole.size() / 2, whole.size() - 1}) {
    EXPECT_THAT(loading(whole.substr(0, size)), FailsWith("model.bin", "cut off"));
  }
  std::string edited = whole;
  edited[4] = 9;
  EXPECT_THAT(loading(edited), FailsWith("GGJT version", "9"));

  // A tensor's type comes before its two sizes and its name.
  edited = whole;
  edited[whole.find("tok_embeddings.weight") - 12] = 4;
  EXPECT_THAT(loading(edited), FailsWith("tok_embeddings.weight", "Q4_2"));
}

}  // namespace
}  // namespace bitlens::testing
