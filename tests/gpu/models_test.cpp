// Whole models on each GPU, with an eye on what they ask of it.

#include "model/models.h"
#include "families/registry.h"
#include "gpu/watched_device.h"
#include "support/runner.h"

namespace bitlens::testing {

INSTANTIATE_TEST_SUITE_P(Each, Gpus, ::testing::ValuesIn(kTestDevices),
                         [](const auto& tested) { return tested.param; });

namespace {

/// One sequence of a case's model.
struct CaseRunner {
  CaseRunner(const Case& pinned, Backend& backend, DType dtype, int64_t context = 0)
      : checkpoint(open_checkpoint(pinned.model)),
        spec(describe_model(checkpoint)),
        weights(take_inventory(spec), bind_weights(spec, checkpoint), backend),
        runner(spec, weights, backend, {dtype, context > 0 ? context : context_for(pinned), 20},
               {.split_qkv_input = true, .attn_result = true}) {}

  void feed(std::span<const Token> tokens) {
    const Logits found = runner.feed(tokens, position);
    logits.insert(logits.end(), found.begin(), found.end());
    position += std::ssize(tokens);
  }

  BackendOps& ops() { return runner.ops; }

  /// In steps that meet the packed weights, and steps that decode them.
  void feed_all(std::span<const Token> tokens) {
    for (size_t count = 3; !tokens.empty(); count = count == 3 ? 20 : 3) {
      count = std::min(count, tokens.size());
      feed(tokens.first(count));
      tokens = tokens.subspan(count);
    }
  }

  Checkpoint checkpoint;
  ModelSpec spec;
  Weights weights;
  Runner runner;
  Logits logits;
  int64_t position = 0;
};

TEST_P(Gpus, GivePinnedLogitsThroughEveryKernel) {
  const auto exact = backend(Math::exact);
  for (const char* name : {"families/jamba", "families/cohere2-moe-gguf", "families/gemma4-moe",
                           "families/gemma3-long", "families/qwen3-next", "gpt2-bnb-nf4",
                           "encodings/models/llama-gptq-act-order"}) {
    const Case pinned(name);
    for (const bool has_hooks : {false, true}) {
      CaseRunner runner(pinned, *exact, DType::f32);
      const SiteIndex sites(runner.spec);
      for (const std::string& hook : sites.names(runner.ops().options())) {
        if (has_hooks && hook.starts_with("blocks.1."))
          runner.ops().hooks().add(
              sites.find(hook, runner.ops().options()), hook, [](Activation&) {}, Access::edit);
      }
      runner.feed_all(pinned.tokens);
      EXPECT_LT(worst_error(runner.logits, pinned.logits, pinned.tokens.size()), 1e-4) << name;
    }
  }
#define BITLENS_EXPECT_USED(kernel, job) EXPECT_TRUE(requests.has(gpu::Kernel::kernel)) << #kernel;
  BITLENS_GPU_KERNELS(BITLENS_EXPECT_USED, BITLENS_EXPECT_USED)
}

TEST_P(Gpus, GivePinnedLogitsThroughDefaultOperations) {
  const auto exact = backend(Math::exact);
  for (const char* name :
       {"families/gpt-oss", "families/lfm2-moe", "families/deepseek-v3", "families/nemotron-h"}) {
    const Case pinned(name);
    CaseRunner runner(pinned, *exact, DType::f32);
    runner.feed_all(pinned.tokens);
    EXPECT_LT(worst_error(runner.logits, pinned.logits, pinned.tokens.size()), 1e-4) << name;
  }
}

TEST_P(Gpus, MultiplyPromptsInHalfPrecisionOnlyUnderFastMath) {
  const Case pinned("llama-mlx-mixed-4-8");
  for (const Math math : {Math::exact, Math::fast}) {
    requests = {};
    const auto device = backend(math);
    CaseRunner runner(pinned, *device, DType::f16);
    runner.feed_all(pinned.tokens);
    EXPECT_LT(worst_error(runner.logits, pinned.logits, pinned.tokens.size()), 0.03);
    EXPECT_EQ(requests.product_dtypes.contains(gpu::kF16), math == Math::fast);
  }
}

TEST_P(Gpus, WaitOnceForATokenAndOnceForEachHook) {
  const auto device = backend(Math::fast);
  for (const char* name : {"families/jamba", "families/gemma4-moe"}) {
    const Case pinned(name);
    CaseRunner runner(pinned, *device, DType::f32);
    requests.synchronizations = 0;
    for (const Token token : {1, 2, 3}) runner.feed({&token, 1});
    EXPECT_EQ(requests.synchronizations, 3);
    runner.ops().hooks().add(
        {1, kResidPrePoint.name}, "", [](Activation&) {}, Access::edit);
    runner.feed(std::span(pinned.tokens).first(1));
    EXPECT_EQ(requests.synchronizations, 5);
  }
}

/// The logits of a case from steps of one token, of a few, and of a prompt.
TEST_P(Gpus, GivePinnedLogitsUnderFastMath) {
  const auto fast = backend(Math::fast);
  for (const char* name : {"llama-gguf-q4-k-m", "qwen2-mlx-8bit", "families/mixtral"}) {
    const Case pinned(name);
    CaseRunner runner(pinned, *fast, DType::f16);
    for (const Token& token : std::span(pinned.tokens).first(3)) runner.feed({&token, 1});
    runner.feed_all(std::span(pinned.tokens).subspan(3));
    EXPECT_LT(worst_error(runner.logits, pinned.logits, pinned.tokens.size()), 0.03) << name;
  }
  using enum gpu::Kernel;
  for (const gpu::Kernel kernel : {gemv_4_bits, gemv_8_bits, gemv_any, gemv_tokens, attend_f16_64})
    EXPECT_EQ(requests.has(kernel), requests.device->has_native_kernels());
}

TEST_P(Gpus, LookUpAnEmbeddingThatNoBufferHolds) {
  const auto device = backend(Math::exact);
  requests.largest_buffer = 100'000;
  const auto stored =
      std::make_shared<RandomMatrix>(Layout{.kind = Layout::Kind::dense}, 1000, 64, 0);
  const OwnedTensor row(*device, DType::f32, 1, 64);
  device->embed(*device->load(stored), std::vector<Token>{999}, row);
  const Values all = stored->decode();
  EXPECT_EQ(row.values(), Values(all.end() - 64, all.end()));
}

TEST_P(Gpus, SplitTheKeysOfATokenAmongManyBlocks) {
  const auto device = backend(Math::fast);
  requests.skips_kernels = true;
  const OwnedTensor heads(*device, DType::f16, 8, 32 * 128);
  const Attention llama_8b{heads.slice(0, 1), {nullptr, DType::f16, 8, 128, 8192}, 4096, 1, heads};
  for (const size_t sequences : {1, 8}) {
    device->attend_all(std::vector(sequences, llama_8b));
    EXPECT_EQ(requests.kernels.back(), gpu::Kernel::join_splits);
    EXPECT_GE(requests.blocks.end()[-2], 128);
  }
  EXPECT_EQ(std::ranges::count(requests.kernels, gpu::Kernel::join_splits), 2);
}

TEST_P(Gpus, RunATokenAsOneGraphOfSevenKernelsALayer) {
  const auto device = backend(Math::fast);
  if (GetParam() == "vulkan") return;
  const Case pinned("llama-gguf-q4-k-m");
  CaseRunner runner(pinned, *device, DType::f16, 8192);
  runner.position = 4096;
  const auto submissions_of_a_token = [&] {
    int64_t before = 0;
    for (int round = 0; round < 3;
         ++round) {  // The first grows the cache, and is launched plainly.
      before = requests.device->submissions().count;
      requests.kernels.clear();
      runner.feed(std::span(pinned.tokens).first(1));
    }
    return requests.device->submissions().count - before;
  };
  EXPECT_EQ(submissions_of_a_token(), 1);
  const auto first = std::ranges::find(requests.kernels, gpu::Kernel::append_to_cache);
  EXPECT_EQ(std::find(first + 1, requests.kernels.end(), *first) - first, 7);
  runner.ops().hooks().add(
      {1, kResidPrePoint.name}, "", [](Activation&) {}, Access::edit);
  EXPECT_EQ(submissions_of_a_token(), 2);
}

}  // namespace
}  // namespace bitlens::testing
