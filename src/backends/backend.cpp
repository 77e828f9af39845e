#include "backends/backend.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "base/error.h"

namespace bitlens {

std::unique_ptr<Backend> open_backend(const BackendOptions& options) {
  if (options.device != "cpu") {
    fail("the device \"{}\" is not available; this build runs on: cpu", options.device);
  }
  return cpu::make_backend(cpu::best_kernels(), options.threads, options.math);
}

}  // namespace bitlens
