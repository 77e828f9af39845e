// The cases of every test of Checkpoints.

#include "model/models.h"

namespace bitlens::testing {

INSTANTIATE_TEST_SUITE_P(Fixtures, Checkpoints,
                         ::testing::Values("gpt2-bnb-nf4", "llama-bnb-nf4-ragged",
                                           "llama-gguf-q4-k-m", "llama-mlx-4bit",
                                           "llama-mlx-mixed-4-8", "qwen2-bf16-sharded",
                                           "qwen2-gguf-q4-k-m-fallback", "qwen2-mlx-8bit",
                                           "qwen3-mlx-qkv-bits-groups"));

INSTANTIATE_TEST_SUITE_P(
    Families, Checkpoints,
    ::testing::Values("families/cohere2", "families/cohere2-moe-gguf", "families/gemma-gguf",
                      "families/gemma3-huge-residual", "families/gemma3-long",
                      "families/gemma4-gguf", "families/gemma4-moe", "families/gemma4-moe-gguf",
                      "families/gpt-neox", "families/gpt-neox-gguf", "families/jamba",
                      "families/llama-dynamic", "families/mistral-long", "families/mixtral",
                      "families/phi3-gguf", "families/phi3-longrope", "families/qwen2-window",
                      "families/qwen3-vl-gguf", "families/qwen3-vl-moe",
                      "families/qwen3-vl-moe-gguf", "families/qwen3-5", "families/qwen3-next",
                      "families/gpt-oss", "families/glm4-moe", "families/lfm2-moe",
                      "families/granite", "families/ministral3", "families/smollm3",
                      "families/deepseek-v3", "families/deepseek-v3-gguf", "families/nemotron-h",
                      "families/granite-hybrid", "families/granite-hybrid-gguf"));

INSTANTIATE_TEST_SUITE_P(Containers, Checkpoints,
                         ::testing::Values("encodings/models/llama-awq",
                                           "encodings/models/llama-compressed-tensors",
                                           "encodings/models/llama-gptq-act-order",
                                           "legacy/ggjt1-q4", "legacy/ggjt2-q4", "legacy/ggjt3-q4",
                                           "legacy/ggmf-q4", "legacy/ggml-f16"));

}  // namespace bitlens::testing
