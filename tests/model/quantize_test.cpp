#include "bitlens/quantize.h"

#include "model/models.h"
#include "support/errors.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

class Sources : public ::testing::TestWithParam<const char*> {
 protected:
  Logits logits_of(const std::filesystem::path& model, const std::string& recipe = "") const {
    return all_logits(model, pinned_.tokens,
                      {.dtype = DType::f32,
                       .math = Math::exact,
                       .context = context_for(pinned_),
                       .quantize = recipe});
  }

  Logits logits_once_written(const std::string& recipe) const {
    const TemporaryFolder folder;
    quantize_checkpoint(pinned_.model, recipe, folder.path() / "out");
    return logits_of(folder.path() / "out");
  }

  /// RoPE's divisors are rounded once more in GGUF.
  void expect_near(const Logits& found, const Logits& expected) const {
    EXPECT_LT(worst_error(found, expected, pinned_.tokens.size()), 1e-4);
  }

  const Case pinned_{GetParam()};
};

class GgufSources : public Sources {};
class FolderSources : public Sources {};

TEST_P(GgufSources, KeepTheirLogitsAndMatchQuantizingAtLoad) {
  expect_near(logits_once_written("q8_0,*=dense"), pinned_.logits);
  for (const char* recipe : {"q4_0", "q4_k_m", "q5_k_m"}) {
    const Logits expected = logits_of(pinned_.model, recipe);
    EXPECT_GT(worst_error(expected, pinned_.logits, pinned_.tokens.size()), 1e-3);
    expect_near(logits_once_written(recipe), expected);
  }
}

TEST_P(FolderSources, KeepTheirLogitsAndMatchQuantizingAtLoad) {
  expect_near(logits_once_written("affine_4,*=dense"), pinned_.logits);
  expect_near(logits_once_written("nf4,*=dense"), pinned_.logits);
  for (const char* recipe : {"affine_3,group=32", "affine_5,group=32,blocks.1.*=6,embed=8g32"})
    EXPECT_EQ(logits_once_written(recipe), logits_of(pinned_.model, recipe)) << recipe;
}

INSTANTIATE_TEST_SUITE_P(Families, GgufSources,
                         ::testing::Values("qwen2-bf16-sharded", "families/cohere2",
                                           "families/cohere2-moe-gguf", "families/gemma-gguf",
                                           "families/gemma4-gguf", "families/gemma4-moe",
                                           "families/gemma4-moe-gguf", "families/gpt-neox",
                                           "families/gpt-neox-gguf", "families/jamba",
                                           "families/mistral-long", "families/mixtral",
                                           "families/phi3-gguf", "families/phi3-longrope",
                                           "families/qwen3-vl-moe-gguf"));

INSTANTIATE_TEST_SUITE_P(Families, FolderSources,
                         ::testing::Values("qwen2-bf16-sharded", "families/cohere2",
                                           "families/gemma3-long", "families/gemma4-moe",
                                           "families/gpt-neox", "families/jamba",
                                           "families/mixtral", "families/phi3-longrope",
                                           "families/qwen3-vl-moe"));

TEST(Quantize, WritesNf4AsItIsLoaded) {
  const Case pinned("qwen2-bf16-sharded");
  const TemporaryFolder folder;
  quantize_checkpoint(pinned.model, "nf4,blocks.0.attn.k=dense", folder.path() / "out");
  EXPECT_EQ(all_logits(folder.path() / "out", pinned.tokens, {}),
            all_logits(pinned.model, pinned.tokens, {.quantize = "nf4,blocks.0.attn.k=dense"}));
}

TEST(Quantize, RefusesWhatGgufWouldChange) {
  const TemporaryFolder folder;
  EXPECT_THAT(
      [&] {
        quantize_checkpoint(Case("families/qwen2-window").model, "q8_0", folder.path() / "out");
      },
      FailsWith("GGUF cannot describe this qwen2 model", "attention window"));
  const EditableModel relu(Case("qwen2-bf16-sharded"));
  relu.patch_config(R"({"hidden_act": "relu"})");
  EXPECT_THAT([&] { quantize_checkpoint(relu.path(), "q8_0", folder.path() / "out"); },
              FailsWith("activation function is relu, and would be read as silu"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

void write_blank_llama(const TemporaryFolder& folder, int64_t vocabulary) {
  SafetensorsWriter writer;
  const auto add = [&](const std::string& module, const std::vector<int64_t>& shape) {
    writer.add(module + ".weight", "F32", shape,
               std::string(4 * shape[0] * (shape.size() > 1 ? 32 : 1), '\0'));
  };
  add("embed_tokens", {vocabulary, 32});
  for (const char* norm : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"})
    add(norm, {32});
  for (const std::string plane : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o",
                                  "mlp.gate", "mlp.up", "mlp.down"})
    add("layers.0." + plane + "_proj", {32, 32});
  folder.write("model.safetensors", writer.finish());
  const Json config = {{"model_type", "llama"},      {"vocab_size", vocabulary},
                       {"hidden_size", 32},          {"intermediate_size", 32},
                       {"num_hidden_layers", 1},     {"num_attention_heads", 1},
                       {"tie_word_embeddings", true}};
  folder.write("config.json", config.dump());
}

TEST(Quantize, CarriesEachKindOfTokenizerIntoGguf) {
  const std::string text = "Hello, WORLD's  12345 caf\u00e9\n\n\t\u4f60\u597d (x+y)!";
  for (const char* name : {"gpt2", "llama3", "qwen2", "gemma", "mistral", "sp-bpe"}) {
    SCOPED_TRACE(name);
    const std::filesystem::path original = fixture("tokenizer") / name;
    const Tokenizer expected = Tokenizer::load(original);
    const TemporaryFolder folder;
    std::filesystem::copy(original, folder.path());
    write_blank_llama(folder, expected.size() + 3);
    quantize_checkpoint(folder.path(), "q8_0", folder.path() / "out.gguf");
    const Tokenizer found = Tokenizer::load(folder.path() / "out.gguf");
    EXPECT_EQ(found.encode(text), expected.encode(text));
    EXPECT_EQ(found.decode(found.encode(text)), expected.decode(expected.encode(text)));
  }
}

TEST(Quantize, RefusesATokenizerThatGgufCannotName) {
  const TemporaryFolder folder;
  std::filesystem::copy(fixture("tokenizer/neox"),
                        folder.path());  // It puts a space before a text.
  write_blank_llama(folder, Tokenizer::load(folder.path()).size());
  EXPECT_THAT([&] { quantize_checkpoint(folder.path(), "q8_0", folder.path() / "out.gguf"); },
              FailsWith("splits text"));
}

TEST(Quantize, LeavesNothingWhenStopped) {
  const TemporaryFolder folder;
  const auto stop = [&](int64_t done, int64_t total, std::string_view /*tensor*/) {
    if (done > total / 2) throw Error("stopped");
  };
  for (const char* recipe : {"q4_0", "affine_4", "nf4"}) {
    EXPECT_THAT(
        [&] {
          quantize_checkpoint(Case("qwen2-bf16-sharded").model, recipe, folder.path() / "out",
                              {.on_progress = stop});
        },
        FailsWith("stopped"));
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  }
}

}  // namespace
}  // namespace bitlens::testing
