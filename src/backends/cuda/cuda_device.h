#pragma once

#include "backends/gpu/device.h"

// The tests compile this folder a second time, in another namespace, over an emulation of CUDA.
namespace bitlens::BITLENS_CUDA {

/// One of the GPUs that CUDA_VISIBLE_DEVICES allows, by default the first. Throws if it cannot be
/// used.
std::unique_ptr<gpu::Device> open_device(std::optional<int> number);

}  // namespace bitlens::BITLENS_CUDA
