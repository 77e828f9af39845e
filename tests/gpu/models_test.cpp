// Whole models on each GPU, with an eye on what they ask of it.

#include <set>

#include "families/registry.h"
#include "model/models.h"
#include "support/devices.h"
#include "support/runner.h"

namespace bitlens::testing {
namespace {

struct Requests {
  std::set<gpu::Kernel> kernels;
  std::set<int> product_dtypes;
  int synchronizations = 0;
};

class WatchedDevice final : public gpu::Device {
 public:
  WatchedDevice(const std::string& name, Requests& requests)
      : device_(open_test_device(name)), requests_(requests) {}

  std::string name() const override { return device_->name(); }
  uint64_t memory_bytes() const override { return device_->memory_bytes(); }
  uint64_t largest_buffer() const override { return device_->largest_buffer(); }
  bool multiplies(DType dtype) const override { return device_->multiplies(dtype); }

  std::optional<gpu::Buffer> allocate(size_t bytes, bool is_shared) override {
    return device_->allocate(bytes, is_shared);
  }

  void launch(const gpu::Launch& launch) override {
    requests_.kernels.insert(launch.kernel);
    device_->launch(launch);
  }

  void multiply(const gpu::ProductJob& job, Math math) override {
    requests_.product_dtypes.insert(job.weights.dtype);
    device_->multiply(job, math);
  }

  gpu::Submissions submissions() const override { return device_->submissions(); }

  void synchronize() override {
    ++requests_.synchronizations;
    device_->synchronize();
  }

 private:
  std::unique_ptr<gpu::Device> device_;
  Requests& requests_;
};

/// One sequence of a case's model.
struct CaseRunner {
  CaseRunner(const Case& pinned, Backend& backend, DType dtype)
      : checkpoint(open_checkpoint(pinned.model)),
        spec(describe_model(checkpoint)),
        weights(take_inventory(spec), bind_weights(spec, checkpoint), backend),
        runner(spec, weights, backend, {dtype, context_for(pinned), 16},
               {.split_qkv_input = true, .attn_result = true}) {}

  void feed(std::span<const Token> tokens) {
    const Logits found = runner.feed(tokens, position);
    logits.insert(logits.end(), found.begin(), found.end());
    position += std::ssize(tokens);
  }

  BackendOps& ops() { return runner.ops; }

  /// In steps that meet the packed weights, and steps that decode them.
  void feed_all(std::span<const Token> tokens) {
    for (size_t count = 3; !tokens.empty(); count = count == 3 ? 16 : 3) {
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

class Gpus : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { need_device(GetParam()); }

  std::unique_ptr<Backend> backend(Math math) {
    return gpu::make_backend(std::make_unique<WatchedDevice>(GetParam(), requests), 2, math);
  }

  Requests requests;
};

INSTANTIATE_TEST_SUITE_P(Each, Gpus, ::testing::ValuesIn(kTestDevices),
                         [](const auto& tested) { return tested.param; });

TEST_P(Gpus, GivePinnedLogitsThroughEveryKernel) {
  const auto exact = backend(Math::exact);
  for (const char* name :
       {"families/jamba", "families/cohere2-moe-gguf", "families/gemma4-moe",
        "families/gemma3-long", "gpt2-bnb-nf4", "encodings/models/llama-gptq-act-order"}) {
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
#define BITLENS_EXPECT_USED(kernel, job) \
  EXPECT_TRUE(requests.kernels.contains(gpu::Kernel::kernel)) << #kernel;
  BITLENS_GPU_KERNELS(BITLENS_EXPECT_USED, BITLENS_EXPECT_USED)
}

TEST_P(Gpus, GivePinnedLogitsThroughDefaultOperations) {
  const auto exact = backend(Math::exact);
  for (const char* name : {"families/qwen3-next", "families/gpt-oss", "families/lfm2-moe",
                           "families/deepseek-v3", "families/nemotron-h"}) {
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

}  // namespace
}  // namespace bitlens::testing
