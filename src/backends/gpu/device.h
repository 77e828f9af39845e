#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backends/gpu/kernel_list.h"
#include "bitlens/types.h"

namespace bitlens::gpu {

/// A place in a device's memory.
using Address = uint64_t;

#include "backends/gpu/kernels/jobs.h"
#include "backends/gpu/native_jobs.h"

#define BITLENS_ENUMERATOR(name, ...) name,
enum class Kernel : uint8_t {
  BITLENS_GPU_KERNELS(BITLENS_ENUMERATOR, BITLENS_ENUMERATOR)
      BITLENS_NATIVE_KERNELS(BITLENS_ENUMERATOR)
};
#undef BITLENS_ENUMERATOR

/// Memory on a 256-byte boundary, which holds anything at first.
struct Buffer {
  Address address = 0;
  std::byte* host = nullptr;  ///< Where the host finds it, if it can.
  /// Frees it, on any thread. No work that uses it may be pending then.
  std::shared_ptr<void> owner;
};

constexpr size_t kMostJobBytes = 320;

/// Blocks of one kernel.
struct Launch {
  Kernel kernel;
  DType dtype;  ///< Picks the variant of a TYPED kernel.
  int blocks;
  std::span<const std::byte> job;
  int64_t multiply_adds;  ///< An estimate, for a device that must bound its submissions.
};

/// What a device has handed to its driver so far.
struct Submissions {
  void add(int64_t launches, int64_t multiply_adds) {
    ++count;
    most_launches = std::max(most_launches, launches);
    most_multiply_adds = std::max(most_multiply_adds, multiply_adds);
  }

  int64_t count = 0;
  int64_t most_launches = 0;  ///< In any one of them.
  int64_t most_multiply_adds = 0;
};

/// What CUDA and Vulkan each provide to the one GPU back end. Work runs in the order of the calls,
/// and may not start before synchronize().
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// Such as "cuda (NVIDIA H100)".
  virtual std::string name() const = 0;

  /// What was free when it was opened, or all that it has if its driver does not say.
  virtual uint64_t memory_bytes() const = 0;
  virtual uint64_t largest_buffer() const = 0;

  /// Nothing if there is no room. A shared buffer is the host's memory, which kernels can reach.
  virtual std::optional<Buffer> allocate(size_t bytes, bool is_shared) = 0;

  virtual void launch(const Launch& launch) = 0;

  /// Whether launch() takes BITLENS_NATIVE_KERNELS too.
  virtual bool has_native_kernels() const = 0;

  /// Whether multiply() takes operands of a half-precision type.
  virtual bool multiplies(DType dtype) const = 0;

  /// Under fast math, tensor cores may round f32 operands to 11 bits.
  virtual void multiply(const ProductJob& job, Math math) = 0;

  /// Waits for all the work so far, and makes what it wrote to shared buffers visible.
  virtual void synchronize() = 0;

  virtual Submissions submissions() const = 0;
};

}  // namespace bitlens::gpu
