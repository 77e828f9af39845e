#pragma once

#include "backends/backend.h"
#include "backends/gpu/device.h"

namespace bitlens::gpu {

/// "cuda" or "vulkan", perhaps with a number, as in "cuda:1". Throws if it is absent.
std::unique_ptr<Device> open_device(const std::string& name);

/// The back end of any GPU. The host's `threads` only pack weights as they load.
std::unique_ptr<Backend> make_backend(std::unique_ptr<Device> device, int threads, Math math);

}  // namespace bitlens::gpu
