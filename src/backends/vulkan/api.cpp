#include "backends/vulkan/api.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/shared_library.h"

namespace bitlens::vulkan {

void check(VkResult result, std::string_view action) {
  switch (result) {
    case VK_SUCCESS: return;
    case VK_ERROR_INCOMPATIBLE_DRIVER: fail("Vulkan cannot {}: there is no driver", action);
    case VK_ERROR_DEVICE_LOST: fail("Vulkan cannot {}: the device was lost", action);
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: fail("Vulkan cannot {}: it is out of memory", action);
    default: fail("Vulkan cannot {}: VkResult {}", action, static_cast<int>(result));
  }
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const VkExtensionProperties& extension) {
    return extension.extensionName == name;
  });
}

Api::Api() {
#ifdef __APPLE__
  // dlopen does not look in Homebrew's folders.
  const SharedLibrary loader({"libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib",
                              "/usr/local/lib/libvulkan.1.dylib", "libMoltenVK.dylib",
                              "/opt/homebrew/lib/libMoltenVK.dylib"});
#else
  const SharedLibrary loader({"libvulkan.so.1"});
#endif
  PFN_vkGetInstanceProcAddr find = nullptr;
  PFN_vkEnumerateInstanceExtensionProperties list_extensions = nullptr;
  PFN_vkCreateInstance create = nullptr;
  loader.find("vkGetInstanceProcAddr", find);
  loader.find("vkEnumerateInstanceExtensionProperties", list_extensions);
  loader.find("vkCreateInstance", create);

  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "bitlens",
                                      .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo settings{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                .pApplicationInfo = &application};
  // Without this, the loader hides MoltenVK.
  const char* portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  if (has_extension(list_of<VkExtensionProperties>(list_extensions, nullptr), portability)) {
    settings.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    settings.enabledExtensionCount = 1;
    settings.ppEnabledExtensionNames = &portability;
  }
  check(create(&settings, nullptr, &instance), "start");

#define BITLENS_FIND(name) \
  name = reinterpret_cast<PFN_##name>(find(instance, #name));  // NOLINT(bugprone-macro-parentheses)
  BITLENS_VULKAN_FUNCTIONS(BITLENS_FIND)
#undef BITLENS_FIND
  if (vkGetBufferDeviceAddress == nullptr) {
    vkDestroyInstance(instance, nullptr);
    fail("expected Vulkan 1.2 or later");
  }
}

Api::~Api() { vkDestroyInstance(instance, nullptr); }

}  // namespace bitlens::vulkan
