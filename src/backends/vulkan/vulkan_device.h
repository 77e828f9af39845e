#pragma once

#include "backends/gpu/device.h"

namespace bitlens::vulkan {

/// The Vulkan device with that number or with BITLENS_VULKAN_DEVICE's, or else the best. Throws if
/// there is none that can be used.
std::unique_ptr<gpu::Device> open_device(std::optional<int> number);

}  // namespace bitlens::vulkan
