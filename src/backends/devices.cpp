#include "backends/devices.h"

#include <charconv>

#include "base/error.h"

#ifdef BITLENS_CUDA
#include "backends/cuda/cuda_device.h"
#endif
#ifdef BITLENS_VULKAN
#include "backends/vulkan/vulkan_device.h"
#endif

namespace bitlens::gpu {
namespace {

std::unique_ptr<Device> open_cuda([[maybe_unused]] std::optional<int> number) {
#ifdef BITLENS_CUDA
  return cuda::open_device(number);
#else
  fail("this build was made without a CUDA toolkit that works");
#endif
}

std::unique_ptr<Device> open_vulkan([[maybe_unused]] std::optional<int> number) {
#ifdef BITLENS_VULKAN
  return vulkan::open_device(number);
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
  const size_t colon = name.find(':');
  const auto opener = device_openers().find(name.substr(0, colon));
  std::optional<int> number;
  if (colon != std::string::npos) {
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + colon + 1, last, number.emplace());
    if (error != std::errc() || end != last) number = -1;
  }
  if (opener == device_openers().end() || number.value_or(0) < 0)
    fail("expected cpu, cuda or vulkan, or a GPU with its number, such as cuda:1");
  return opener->second(number);
}

}  // namespace bitlens::gpu
