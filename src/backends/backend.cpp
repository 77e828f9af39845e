#include "backends/backend.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "backends/gpu/gpu_backend.h"
#include "base/error.h"

namespace bitlens {

void Backend::append_all(std::span<const Appendage> sequences) {
  for (const auto& [keys, values, store, first] : sequences) append(keys, values, store, first);
}

void Backend::attend_all(std::span<const Attention> sequences) {
  for (const Attention& sequence : sequences) attend(sequence);
}

std::unique_ptr<Backend> open_backend(const BackendOptions& options) {
  if (options.device == "cpu")
    return cpu::make_backend(cpu::best_kernels(), options.threads, options.math);
  auto device = with_context(fmt::format("the device \"{}\" is not available", options.device),
                             [&] { return gpu::open_device(options.device); });
  return gpu::make_backend(std::move(device), options.threads, options.math);
}

}  // namespace bitlens
