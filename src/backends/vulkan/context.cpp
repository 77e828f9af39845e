#include "backends/vulkan/context.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/log.h"

namespace bitlens::vulkan {
namespace {

/// A chain of Vulkan's feature structures.
struct Features {
  Features() = default;
  Features(const Features&) = delete;

  VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES};
  VkPhysicalDevice16BitStorageFeatures halves{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES, &addresses};
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &halves};
};

VkPhysicalDeviceProperties properties_of(const Api& api, VkPhysicalDevice physical,
                                         void* more = nullptr) {
  VkPhysicalDeviceProperties2 found{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, more};
  api.vkGetPhysicalDeviceProperties2(physical, &found);
  return found.properties;
}

/// What the shaders need and a device lacks. Empty: nothing.
std::string_view shortcoming(const Api& api, VkPhysicalDevice physical) {
  if (properties_of(api, physical).apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  Features features;
  api.vkGetPhysicalDeviceFeatures2(physical, &features.all);
  if (features.addresses.bufferDeviceAddress == VK_FALSE) return "bufferDeviceAddress";
  if (features.halves.storageBuffer16BitAccess == VK_FALSE) return "storageBuffer16BitAccess";
  if (features.all.features.shaderInt64 == VK_FALSE) return "shaderInt64";
  VkPhysicalDeviceFloatControlsProperties floats{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES, &floats};
  properties_of(api, physical, &subgroups);
  if (floats.shaderSignedZeroInfNanPreserveFloat32 == VK_FALSE)
    return "shaderSignedZeroInfNanPreserveFloat32";
  return (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0
             ? "subgroup shuffles"
             : "";
}

int merit_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 3;
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 1 : 2;
}

VkPhysicalDevice choose_device(const Api& api, std::optional<int> asked) {
  const std::string spelled = std::to_string(asked.value_or(0));
  const char* wanted = asked ? spelled.c_str() : std::getenv("BITLENS_VULKAN_DEVICE");
  VkPhysicalDevice best = VK_NULL_HANDLE;
  int best_merit = 0;
  std::vector<std::string> listing;
  for (VkPhysicalDevice physical :
       list_of<VkPhysicalDevice>(api.vkEnumeratePhysicalDevices, api.instance)) {
    const VkPhysicalDeviceProperties found = properties_of(api, physical);
    const std::string number = std::to_string(listing.size());
    const std::string_view lack = shortcoming(api, physical);
    listing.push_back(fmt::format("{}: {}{}{}", number, found.deviceName,
                                  lack.empty() ? "" : ", which lacks ", lack));
    if (lack.empty() && (wanted == nullptr || wanted == number) &&
        merit_of(found.deviceType) > best_merit) {
      best = physical;
      best_merit = merit_of(found.deviceType);
    }
  }
  if (listing.empty()) fail("Vulkan finds no device");
  if (best == VK_NULL_HANDLE) {
    fail("Vulkan finds no usable device{}, only {}",
         wanted != nullptr
             ? fmt::format(" for {}{}", asked ? "vulkan:" : "BITLENS_VULKAN_DEVICE=", wanted)
             : "",
         fmt::join(listing, "; "));
  }
  if (wanted == nullptr && best_merit == merit_of(VK_PHYSICAL_DEVICE_TYPE_CPU)) {
    log(LogLevel::warning,
        "Vulkan finds no usable GPU; {} runs on the CPU, far slower than --device cpu",
        properties_of(api, best).deviceName);
  }
  return best;
}

/// A buffer with memory of its own.
struct Allocation {
  explicit Allocation(std::shared_ptr<Context> owner) : context(std::move(owner)) {}
  Allocation(const Allocation&) = delete;
  ~Allocation() {
    context->api.vkDestroyBuffer(context->device, buffer, nullptr);
    context->api.vkFreeMemory(context->device, memory, nullptr);
  }

  std::shared_ptr<Context> context;
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
};

}  // namespace

Context::Context(std::optional<int> number) {
  VkPhysicalDevice physical = choose_device(api, number);
  VkPhysicalDeviceMaintenance3Properties limits{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  properties = properties_of(api, physical, &limits);
  largest_buffer = limits.maxMemoryAllocationSize;
  if (properties.apiVersion >= VK_API_VERSION_1_3) {
    VkPhysicalDeviceMaintenance4Properties more{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
    properties_of(api, physical, &more);
    if (more.maxBufferSize > 0) largest_buffer = std::min(largest_buffer, more.maxBufferSize);
  }
  const auto extensions =
      list_of<VkExtensionProperties>(api.vkEnumerateDeviceExtensionProperties, physical, nullptr);
  measure_memory(physical, has_extension(extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME));
  open(physical, extensions);
}

void Context::measure_memory(VkPhysicalDevice physical, bool has_budget) {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 found{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                          has_budget ? &budget : nullptr};
  api.vkGetPhysicalDeviceMemoryProperties2(physical, &found);
  memory_ = found.memoryProperties;
  for (uint32_t index = 0; index < memory_.memoryHeapCount; ++index) {
    const VkMemoryHeap& heap = memory_.memoryHeaps[index];
    const uint64_t allowed = has_budget ? budget.heapBudget[index] : heap.size;
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
      memory_bytes = std::max(memory_bytes, allowed - std::min(allowed, budget.heapUsage[index]));
  }
}

void Context::open(VkPhysicalDevice physical,
                   const std::vector<VkExtensionProperties>& extensions) {
  const auto families =
      list_of<VkQueueFamilyProperties>(api.vkGetPhysicalDeviceQueueFamilyProperties, physical);
  // The graphics queue comes second, as long work there freezes the desktop.
  const auto best =
      std::ranges::max_element(families, {}, [](const VkQueueFamilyProperties& family) {
        if ((family.queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) return 0;
        return (family.queueFlags & VK_QUEUE_GRAPHICS_BIT) != 0 ? 1 : 2;
      });
  if (best == families.end() || (best->queueFlags & VK_QUEUE_COMPUTE_BIT) == 0)
    fail("{} has no compute queue", properties.deviceName);
  queue_family = best - families.begin();
  const float priority = 1;
  const VkDeviceQueueCreateInfo queues{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = queue_family,
                                       .queueCount = 1,
                                       .pQueuePriorities = &priority};

  Features features;
  features.addresses.bufferDeviceAddress = VK_TRUE;
  features.halves.storageBuffer16BitAccess = VK_TRUE;
  features.all.features.shaderInt64 = VK_TRUE;
  // A device that has this must be opened with it. All that it may leave out is for graphics, but
  // for events, which are not used.
  const char* subset = "VK_KHR_portability_subset";
  const bool is_subset = has_extension(extensions, subset);
  const VkDeviceCreateInfo settings{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                    .pNext = &features.all,
                                    .queueCreateInfoCount = 1,
                                    .pQueueCreateInfos = &queues,
                                    .enabledExtensionCount = is_subset ? 1U : 0U,
                                    .ppEnabledExtensionNames = &subset};
  check(api.vkCreateDevice(physical, &settings, nullptr, &device), "open the device");
  api.vkGetDeviceQueue(device, queue_family, 0, &queue);
}

Context::~Context() { api.vkDestroyDevice(device, nullptr); }

std::optional<gpu::Buffer> Context::allocate(size_t bytes, Wanted wanted) {
  constexpr size_t kAlignment = 256;  // A buffer's own may be less.
  const auto allocation = std::make_shared<Allocation>(shared_from_this());
  const VkBufferCreateInfo shape{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes + kAlignment,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  check(api.vkCreateBuffer(device, &shape, nullptr, &allocation->buffer), "make a buffer");
  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(device, allocation->buffer, &needs);

  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const auto try_types = [&](VkMemoryPropertyFlags asked) {
    for (uint32_t type = 0; type < memory_.memoryTypeCount; ++type) {
      const VkMemoryType& kind = memory_.memoryTypes[type];
      if ((needs.memoryTypeBits >> type & 1) == 0 || (kind.propertyFlags & asked) != asked ||
          needs.size > memory_.memoryHeaps[kind.heapIndex].size)
        continue;
      const VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                         type};
      VkDeviceMemory memory = VK_NULL_HANDLE;
      if (api.vkAllocateMemory(device, &request, nullptr, &memory) != VK_SUCCESS) continue;
      allocation->memory = memory;
      return true;
    }
    return false;
  };
  if (!try_types(wanted.needed | wanted.preferred) && !try_types(wanted.needed))
    return std::nullopt;
  check(api.vkBindBufferMemory(device, allocation->buffer, allocation->memory, 0), "bind memory");

  const VkBufferDeviceAddressInfo which{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                        .buffer = allocation->buffer};
  const gpu::Address start = api.vkGetBufferDeviceAddress(device, &which);
  const size_t skipped = -start % kAlignment;
  gpu::Buffer buffer{.address = start + skipped, .owner = allocation};
  if ((wanted.needed & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0) {
    void* mapped = nullptr;
    check(api.vkMapMemory(device, allocation->memory, 0, VK_WHOLE_SIZE, 0, &mapped), "map memory");
    buffer.host = static_cast<std::byte*>(mapped) + skipped;
  }
  return buffer;
}

}  // namespace bitlens::vulkan
