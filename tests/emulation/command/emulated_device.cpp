// Linked with the commands, this makes the emulation their --device cuda.

#include "backends/cuda/cuda_device.h"
#include "backends/devices.h"

[[gnu::constructor]] static void use_emulated_cuda() {
  bitlens::gpu::device_openers().at("cuda") = bitlens::emulated_cuda::open_device;
}
