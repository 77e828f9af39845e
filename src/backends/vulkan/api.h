#pragma once

#include <vulkan/vulkan.h>

#include <string_view>
#include <vector>

namespace bitlens::vulkan {

// clang-format off
#define BITLENS_VULKAN_FUNCTIONS(X) \
  X(vkDestroyInstance) X(vkEnumeratePhysicalDevices) \
  X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties2) X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkEnumerateDeviceExtensionProperties) X(vkCreateDevice) \
  X(vkDestroyDevice) X(vkGetDeviceQueue) \
  X(vkCreateBuffer) X(vkDestroyBuffer) \
  X(vkGetBufferMemoryRequirements) X(vkAllocateMemory) \
  X(vkFreeMemory) X(vkBindBufferMemory) \
  X(vkMapMemory) X(vkGetBufferDeviceAddress) \
  X(vkCreateShaderModule) X(vkDestroyShaderModule) \
  X(vkCreatePipelineLayout) X(vkDestroyPipelineLayout) \
  X(vkCreateComputePipelines) X(vkDestroyPipeline) \
  X(vkCreateCommandPool) X(vkDestroyCommandPool) \
  X(vkResetCommandPool) X(vkAllocateCommandBuffers) \
  X(vkBeginCommandBuffer) X(vkEndCommandBuffer) \
  X(vkCmdBindPipeline) X(vkCmdPushConstants) \
  X(vkCmdDispatch) X(vkCmdPipelineBarrier) \
  X(vkQueueSubmit) X(vkQueueWaitIdle)
// clang-format on

/// A Vulkan instance and its functions. The loader is opened at run time, so that a machine without
/// it can still run on the CPU. The pointers are members, because globals with Vulkan's names, such
/// as volk's, would capture the calls of a program that links both this library and the loader.
struct Api {
  /// Throws if there is no loader or no driver.
  Api();
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;
  ~Api();

  VkInstance instance = VK_NULL_HANDLE;

#define BITLENS_MEMBER(name) PFN_##name name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  BITLENS_VULKAN_FUNCTIONS(BITLENS_MEMBER)
#undef BITLENS_MEMBER
};

/// Throws unless `result` is a success.
void check(VkResult result, std::string_view action);

/// The list that `query(arguments..., &count, items)` gives.
template <class Item, class Query, class... Arguments>
std::vector<Item> list_of(Query query, Arguments... arguments) {
  uint32_t count = 0;
  query(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  query(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

}  // namespace bitlens::vulkan
