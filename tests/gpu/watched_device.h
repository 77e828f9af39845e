#pragma once

#include <set>

#include "support/devices.h"

namespace bitlens::testing {

/// What a back end has asked of its device.
struct Requests {
  bool has(gpu::Kernel kernel) const { return std::ranges::count(kernels, kernel) > 0; }

  std::vector<gpu::Kernel> kernels;
  std::vector<int> blocks;  ///< Of each of those.
  std::set<int> product_dtypes;
  int synchronizations = 0;
  std::shared_ptr<int64_t> allocated_bytes = std::make_shared<int64_t>();  ///< And not yet freed.
  gpu::Device* device = nullptr;

  // A test may set these.
  bool skips_kernels = false;
  uint64_t largest_buffer = UINT64_MAX;
};

class WatchedDevice final : public gpu::Device {
 public:
  WatchedDevice(const std::string& name, Requests& requests)
      : device_(open_test_device(name)), requests_(requests) {
    requests.device = device_.get();
  }

  std::string name() const override { return device_->name(); }
  uint64_t memory_bytes() const override { return device_->memory_bytes(); }
  uint64_t largest_buffer() const override {
    return std::min(requests_.largest_buffer, device_->largest_buffer());
  }
  bool has_native_kernels() const override { return device_->has_native_kernels(); }
  bool multiplies(DType dtype) const override { return device_->multiplies(dtype); }
  gpu::Submissions submissions() const override { return device_->submissions(); }

  std::optional<gpu::Buffer> allocate(size_t bytes, bool is_shared) override {
    std::optional<gpu::Buffer> buffer = device_->allocate(bytes, is_shared);
    if (!buffer || is_shared) return buffer;
    const auto size = static_cast<int64_t>(bytes);
    *requests_.allocated_bytes += size;
    buffer->owner = {nullptr, [owner = buffer->owner, total = requests_.allocated_bytes,
                               size](void*) { *total -= size; }};
    return buffer;
  }

  void launch(const gpu::Launch& launch) override {
    requests_.kernels.push_back(launch.kernel);
    requests_.blocks.push_back(launch.blocks);
    if (!requests_.skips_kernels) device_->launch(launch);
  }

  void multiply(const gpu::ProductJob& job, Math math) override {
    requests_.product_dtypes.insert(job.weights.dtype);
    if (!requests_.skips_kernels) device_->multiply(job, math);
  }

  void synchronize() override {
    ++requests_.synchronizations;
    device_->synchronize();
  }

 private:
  std::unique_ptr<gpu::Device> device_;
  Requests& requests_;
};

/// Tests that run on each GPU.
class Gpus : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { need_device(GetParam()); }

  std::unique_ptr<Backend> backend(Math math) {
    return gpu::make_backend(std::make_unique<WatchedDevice>(GetParam(), requests), 2, math);
  }

  Requests requests;
};

}  // namespace bitlens::testing
