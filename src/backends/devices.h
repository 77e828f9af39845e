#pragma once

#include <map>
#include <memory>
#include <string>

#include "backends/gpu/device.h"

namespace bitlens::gpu {

/// Opens the GPU with a number, or else the default one, or throws an Error that says why it
/// cannot.
using DeviceOpener = std::unique_ptr<Device> (*)(std::optional<int> number);

/// What open_device() calls for each name. A program may replace an entry before it opens a device.
std::map<std::string, DeviceOpener>& device_openers();

}  // namespace bitlens::gpu
