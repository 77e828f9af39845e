#pragma once

#include "backends/gpu/device.h"
#include "backends/vulkan/api.h"

namespace bitlens::vulkan {

/// The chosen device, opened. Its buffers keep it alive.
class Context : public std::enable_shared_from_this<Context> {
 public:
  /// Memory must have the first of these properties, and has the second too if it can.
  struct Wanted {
    VkMemoryPropertyFlags needed;
    VkMemoryPropertyFlags preferred;
  };

  /// Takes the device with that number or with BITLENS_VULKAN_DEVICE's, or else the best that has
  /// what the shaders need. Throws if there is none.
  explicit Context(std::optional<int> number);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Nothing if there is no room. Memory that the host can see is mapped.
  std::optional<gpu::Buffer> allocate(size_t bytes, Wanted wanted);

  Api api;
  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  uint32_t queue_family = 0;
  VkPhysicalDeviceProperties properties{};
  uint64_t memory_bytes = 0;
  uint64_t largest_buffer = 0;

 private:
  void measure_memory(VkPhysicalDevice physical, bool has_budget);
  void open(VkPhysicalDevice physical, const std::vector<VkExtensionProperties>& extensions);

  VkPhysicalDeviceMemoryProperties memory_{};
};

}  // namespace bitlens::vulkan
