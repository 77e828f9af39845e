// The cases of every test of Checkpoints.

#include <set>

#include "families/registry.h"
#include "model/models.h"

namespace bitlens::testing {
namespace {

const std::vector kWrittenByTheirTools = {"gemma2-mlx-mixed",           "gpt2-bnb-nf4",
                                          "internlm3-mlx-mixed",        "llama-bnb-nf4-ragged",
                                          "llama-gguf-q4-k-m",          "llama-mlx-4bit",
                                          "llama-mlx-mixed-4-8",        "qwen2-bf16-sharded",
                                          "qwen2-gguf-q4-k-m-fallback", "qwen2-mlx-8bit",
                                          "qwen3-mlx-qkv-bits-groups"};

const std::vector kFamilyCases = {"families/cohere2",
                                  "families/cohere2-moe-gguf",
                                  "families/deepseek-v3",
                                  "families/deepseek-v3-gguf",
                                  "families/gemma-gguf",
                                  "families/gemma3-huge-residual",
                                  "families/gemma3-long",
                                  "families/gemma4-gguf",
                                  "families/gemma4-moe",
                                  "families/gemma4-moe-gguf",
                                  "families/gemma4-unified",
                                  "families/glm4-moe",
                                  "families/glm4-moe-lite",
                                  "families/gpt-neox",
                                  "families/gpt-neox-gguf",
                                  "families/gpt-oss",
                                  "families/granite",
                                  "families/granite-hybrid",
                                  "families/granite-hybrid-gguf",
                                  "families/helium",
                                  "families/jamba",
                                  "families/lfm2",
                                  "families/lfm2-moe",
                                  "families/llama-dynamic",
                                  "families/ministral",
                                  "families/ministral3",
                                  "families/mistral-long",
                                  "families/mixtral",
                                  "families/nemotron-h",
                                  "families/phi3-gguf",
                                  "families/phi3-longrope",
                                  "families/qwen2-window",
                                  "families/qwen3-5",
                                  "families/qwen3-5-moe",
                                  "families/qwen3-moe",
                                  "families/qwen3-next",
                                  "families/qwen3-vl-gguf",
                                  "families/qwen3-vl-moe",
                                  "families/qwen3-vl-moe-gguf",
                                  "families/smollm3",
                                  "families/starcoder2"};

TEST(ReferenceCases, CoverEveryFamilyThatWritesText) {
  // tests/python/test_embedding.py holds the encoders to transformers. OLMo, whose keys
  // cannot be ungrouped as these tests ask, has its case in families_test.cpp.
  std::set<std::string> covered = {"bert", "distilbert", "roberta", "xlm-roberta",
                                   inspect(Case("families/olmo3").model).shape.family};
  for (const auto* names : {&kWrittenByTheirTools, &kFamilyCases}) {
    for (const char* name : *names) covered.insert(inspect(Case(name).model).shape.family);
  }
  for (const Family& family : families())
    EXPECT_TRUE(covered.contains(std::string(family.name))) << family.name;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Fixtures, Checkpoints, ::testing::ValuesIn(kWrittenByTheirTools));
INSTANTIATE_TEST_SUITE_P(Families, Checkpoints, ::testing::ValuesIn(kFamilyCases));

INSTANTIATE_TEST_SUITE_P(Containers, Checkpoints,
                         ::testing::Values("encodings/models/llama-awq",
                                           "encodings/models/llama-compressed-tensors",
                                           "encodings/models/llama-gptq-act-order",
                                           "legacy/ggjt1-q4", "legacy/ggjt2-q4", "legacy/ggjt3-q4",
                                           "legacy/ggmf-q4", "legacy/ggml-f16"));

}  // namespace bitlens::testing
