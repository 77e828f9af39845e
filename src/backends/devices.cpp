#include "backends/devices.h"

#include "base/error.h"

#ifdef BITLENS_CUDA
#include "backends/cuda/cuda_device.h"
#endif
#ifdef BITLENS_VULKAN
#include "backends/vulkan/vulkan_device.h"
#endif

namespace bitlens::gpu {
namespace {

std::unique_ptr<Device> open_cuda() {
#ifdef BITLENS_CUDA
  return cuda::open_device();
#else
  fail("this build was made without nvcc");
#endif
}

std::unique_ptr<Device> open_vulkan() {
#ifdef BITLENS_VULKAN
  return vulkan::open_device();
#else
  fail("this build was made without glslc or the Vulkan headers");
#endif
}

}  // namespace

std::map<std::string, DeviceOpener>& device_openers() {
  static std::map<std::string, DeviceOpener> openers = {{"cuda", open_cuda},
                                                        {"vulkan", open_vulkan}};
  return openers;
}

std::unique_ptr<Device> open_device(const std::string& name) {
  const auto opener = device_openers().find(name);
  if (opener == device_openers().end()) fail("expected cpu, cuda or vulkan");
  return opener->second();
}

}  // namespace bitlens::gpu
