// What only an emulated GPU can be made to show, and that the emulation catches what it should.

#include <cuda_runtime.h>

#include <thread>

#include "families/registry.h"
#include "model/models.h"
#include "model/weights.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/matrices.h"

namespace bitlens::testing {
namespace {

class EmulatedGpu : public ::testing::Test {
 protected:
  void TearDown() override { emulated_gpu() = usual_; }

  static std::unique_ptr<Backend> backend() {
    return gpu::make_backend(emulated_cuda::open_device(), 1, Math::fast);
  }

 private:
  cudaDeviceProp usual_ = emulated_gpu();
};

TEST_F(EmulatedGpu, ThatIsTooSmallGivesTheSizes) {
  emulated_gpu().totalGlobalMem = 30'000'000;
  const auto device = backend();
  Memory first = device->allocate(20'000'000);
  EXPECT_THAT([&] { device->allocate(20'000'000); },
              FailsWith("no room for 20 MB", "20 MB of its 30 MB"));
  EXPECT_THAT([&] { device->allocate(40'000'000); }, FailsWith("40 MB", "30 MB"));
  first.reset();
  EXPECT_TRUE(device->allocate(20'000'000));

  const Checkpoint checkpoint = open_checkpoint(Case("llama-mlx-4bit").model);
  const ModelSpec spec = describe_model(checkpoint);
  const Memory taken = device->allocate(29'999'000);  // Only what is free counts.
  EXPECT_THAT([&] { Weights(take_inventory(spec), bind_weights(spec, checkpoint), *backend()); },
              FailsWith("the weights take 1 MB", "has 0 MB"));
}

TEST_F(EmulatedGpu, ThatIsTooOldIsRefused) {
  emulated_gpu().major = 7;
  EXPECT_THAT(backend, FailsWith("capability 7.0; expected 7.5"));
}

TEST_F(EmulatedGpu, IsUsedByItsNumberAndLeavesTheThreadsOwnCurrent) {
  std::thread([] {
    const auto second = gpu::make_backend(emulated_cuda::open_device(1), 1, Math::fast);
    int current = 0;
    cudaGetDevice(&current);
    EXPECT_EQ(current, -1);
    cudaSetDevice(0);
    EXPECT_EQ(OwnedTensor(*second, DType::f16, 1, 2, {3, 4}).values(), Values({3, 4}));
    cudaGetDevice(&current);
    EXPECT_EQ(current, 0);
  }).join();
  EXPECT_THAT([] { emulated_cuda::open_device(2); }, FailsWith("no cuda:2"));
  for (const char* name : {"cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "cpu:0"})
    EXPECT_THAT([&] { gpu::open_device(name); }, FailsWith("such as cuda:1"));
}

TEST_F(EmulatedGpu, WithoutBf16MultipliesInF32) {
  emulated_gpu().major = 7;
  emulated_gpu().minor = 5;
  const auto device = backend();
  const auto stored = std::make_shared<RandomMatrix>(Layout{.kind = Layout::Kind::dense}, 3, 1, 0);
  const OwnedTensor ones(*device, DType::bf16, 20, 1, Values(20, 1));
  const OwnedTensor output(*device, DType::f32, 20, 3);
  const auto matrix = device->load(stored);
  const Plane plane{matrix.get(), nullptr, output};
  device->project({.input = ones, .planes = {&plane, 1}, .dtype = DType::bf16});
  EXPECT_EQ(output.values().back(), stored->decode().back());
}

TEST_F(EmulatedGpu, PassesTensorsLargerThanItsStagingBuffer) {
  const auto device = backend();
  Values values(5'000'000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 251);
  EXPECT_TRUE(OwnedTensor(*device, DType::f16, 5, 1'000'000, values).values() == values);
}

TEST_F(EmulatedGpu, FailsAKernelWhoseThreadsPartWays) {
  const auto run = [](const std::function<void()>& thread) {
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, 0);
    enqueue_grid(stream, dim3(1), dim3(64), thread);
    const cudaError_t status = cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
    return status;
  };
  EXPECT_EQ(run([] {
              if (threadIdx.x < 32) __syncthreads();
            }),
            cudaErrorLaunchFailure);
  EXPECT_EQ(run([] {
              if (threadIdx.x != 5) __shfl_xor_sync(~0U, 0, 1);
            }),
            cudaErrorLaunchFailure);
  EXPECT_EQ(run([] { EXPECT_EQ(__shfl_xor_sync(~0U, threadIdx.x, 4), threadIdx.x ^ 4); }),
            cudaSuccess);
}

}  // namespace
}  // namespace bitlens::testing
