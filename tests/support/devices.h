#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>

#include "backends/gpu/gpu_backend.h"
#include "base/error.h"
#include "support/skips.h"

namespace bitlens::emulated_cuda {
std::unique_ptr<gpu::Device> open_device(std::optional<int> number = std::nullopt);
}

namespace bitlens::testing {

/// "emulated_cuda", or a name for --device.
inline std::unique_ptr<gpu::Device> open_test_device(const std::string& name) {
  return name == "emulated_cuda" ? emulated_cuda::open_device() : gpu::open_device(name);
}

inline const std::vector<std::string> kTestDevices = {"emulated_cuda", "vulkan", "cuda"};

/// For SetUp(). A device that is absent skips the test, unless BITLENS_TEST_DEVICES names it.
inline void need_device(const std::string& name) {
  try {
    open_test_device(name);
  } catch (const Error& error) {
    const char* needed = std::getenv("BITLENS_TEST_DEVICES");
    if (needed != nullptr && std::string_view(needed).find(name) != std::string_view::npos)
      FAIL() << error.what();
    GTEST_SKIP() << kAbsentHardware << error.what();
  }
}

}  // namespace bitlens::testing
