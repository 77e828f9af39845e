#pragma once

#include <map>
#include <vector>

#include "backends/gpu/allocator.h"
#include "base/arithmetic.h"
#include "base/tensor.h"

namespace bitlens::gpu {

/// On a GPU, the pointers of tensors and operations hold device addresses.
inline Address address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// Throws for a size that a kernel cannot count to.
int to_int(int64_t size);

inline Rows rows_of(const Tensor& tensor) {
  return {address_of(tensor.data), static_cast<int>(tensor.dtype), to_int(tensor.columns)};
}

inline Address end_of(const Tensor& tensor) {
  return address_of(tensor.data) + tensor.size() * size_of(tensor.dtype);
}

inline bool overlap(const Tensor& a, const Tensor& b) {
  return address_of(a.data) < end_of(b) && address_of(b.data) < end_of(a);
}

/// The blocks that give each element a thread; see own_place().
inline int64_t blocks_for(int64_t rows, int64_t columns) {
  return rows * divide_up(columns, kBlockThreads);
}

/// RoPE for some rows.
struct Rotation {
  RotateJob job;
  int64_t rows;
};

/// A device's work and memory. The host waits only to read something, or when the staging buffer
/// through which data comes and goes is full.
class Stream {
 public:
  static constexpr size_t kStagingBytes = 16 << 20;

  /// Part of the staging buffer, which may be used until more is staged or the stream is waited
  /// for.
  struct Staged {
    std::byte* host;
    Address address;
  };

  explicit Stream(std::unique_ptr<Device> device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  Device& device() const { return *device_; }

  /// Throws if there is no room. It may be released on any thread, even with work on it pending.
  Memory allocate(size_t bytes);
  Memory allocate_zeros(size_t bytes);

  /// The device's one copy of a table that never changes or moves.
  Address constant(const void* table, size_t bytes);

  /// Up to kStagingBytes.
  Staged stage(size_t bytes);

  /// Copies whole words from the host, or within the device. From address 0 it writes zeros.
  void upload(const void* from, Address to, size_t bytes);
  void move(Address from, Address to, size_t bytes);

  /// Copies `columns` of each of `rows` rows, converting.
  void convert(const Rows& from, const Rows& to, int64_t rows, int64_t columns);

  /// `multiply_adds` is needed only if a thread makes more than a few.
  template <class Job>
  void launch(Kernel kernel, int64_t blocks, const Job& job, DType dtype = DType::f32,
              int64_t multiply_adds = 0) {
    static_assert(sizeof job <= kMostJobBytes);
    start({kernel, dtype, to_int(blocks), std::as_bytes(std::span(&job, 1)),
           std::max(multiply_adds, blocks * kBlockThreads)});
  }

  /// A rotation waits until the next launch, so that one which fills a cache can take it along.
  std::vector<Rotation>& waiting_rotations() { return rotations_; }

  void multiply(const ProductJob& job, Math math = Math::exact);

  void synchronize();

 private:
  void start(const Launch& launch);
  void launch_rotations();
  void wait(bool keeps_a_region);

  std::unique_ptr<Device> device_;
  Allocator allocator_{*device_};
  std::map<const void*, Memory> constants_;
  Buffer staging_;
  size_t staged_bytes_ = 0;
  std::vector<Rotation> rotations_;
};

/// Working memory that grows to the largest request and is then reused.
class Temporary {
 public:
  explicit Temporary(Stream& stream) : stream_(stream) {}

  /// What it held may be gone.
  Tensor take(DType dtype, int64_t rows, int64_t columns) {
    const size_t bytes = rows * columns * size_of(dtype);
    if (bytes > capacity_) {
      memory_ = stream_.allocate(bytes);
      capacity_ = bytes;
    }
    return {memory_.get(), dtype, rows, columns};
  }

 private:
  Stream& stream_;
  Memory memory_;
  size_t capacity_ = 0;
};

}  // namespace bitlens::gpu
