#include "backends/gpu/stream.h"

#include <climits>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace bitlens::gpu {
namespace {

constexpr int64_t kAlignment = 256;
constexpr uint64_t kMegabyte = 1'000'000;

size_t aligned(size_t bytes) {
  return round_up(std::max<int64_t>(static_cast<int64_t>(bytes), 1), kAlignment);
}

}  // namespace

int to_int(int64_t size) {
  if (size > INT_MAX) fail("a size of {} is beyond what a GPU kernel counts to", size);
  return static_cast<int>(size);
}

Stream::Stream(std::unique_ptr<Device> device) : device_(std::move(device)) {
  const std::optional<Buffer> staging = device_->allocate(kStagingBytes, true);
  if (!staging)
    fail("{} cannot share {} MB with the host", device_->name(), kStagingBytes / kMegabyte);
  staging_ = *staging;
}

Stream::~Stream() {
  try {
    synchronize();
  } catch (const Error& error) {
    log(LogLevel::warning, "{}", error.what());
  }
}

Memory Stream::allocate(size_t bytes) {
  if (bytes > device_->largest_buffer()) {
    fail("a tensor of {} MB is beyond the {} MB that one buffer of {} may hold", bytes / kMegabyte,
         device_->largest_buffer() / kMegabyte, device_->name());
  }
  if (Memory memory = allocator_.allocate(aligned(bytes))) return memory;
  wait(false);
  if (Memory memory = allocator_.allocate(aligned(bytes))) return memory;
  fail("{} has no room for {} MB more: this model holds {} MB of its {} MB", device_->name(),
       divide_up(bytes, kMegabyte), allocator_.live_bytes() / kMegabyte,
       device_->memory_bytes() / kMegabyte);
}

Memory Stream::allocate_zeros(size_t bytes) {
  Memory memory = allocate(bytes);
  move(0, address_of(memory.get()), aligned(bytes));
  return memory;
}

Address Stream::constant(const void* table, size_t bytes) {
  Memory& copy = constants_[table];
  if (!copy) {
    copy = allocate(bytes);
    upload(table, address_of(copy.get()), bytes);
  }
  return address_of(copy.get());
}

Stream::Staged Stream::stage(size_t bytes) {
  if (bytes > kStagingBytes) fail("cannot pass a row of {} bytes to {}", bytes, device_->name());
  if (aligned(bytes) > kStagingBytes - staged_bytes_) synchronize();
  const Staged staged{staging_.host + staged_bytes_, staging_.address + staged_bytes_};
  staged_bytes_ += aligned(bytes);
  return staged;
}

void Stream::upload(const void* from, Address to, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kStagingBytes) {
    const size_t count = std::min(kStagingBytes, bytes - done);
    const Staged staged = stage(count);
    std::memcpy(staged.host, static_cast<const std::byte*>(from) + done, count);
    move(staged.address, to + done, count);
  }
}

void Stream::move(Address from, Address to, size_t bytes) {
  const auto words = static_cast<int64_t>(bytes / 4);
  launch(Kernel::move_words, divide_up(words, kBlockThreads * kWordsPerThread),
         MoveJob{from, to, bytes / 4});
}

void Stream::convert(const Rows& from, const Rows& to, int64_t rows, int64_t columns) {
  launch(Kernel::convert_elements, blocks_for(rows, columns),
         ElementJob{from, to, to_int(columns), 1});
}

void Stream::launch_rotations() {
  for (const auto& [job, rows] : std::exchange(rotations_, {}))
    launch(Kernel::rotate_pairs, blocks_for(rows, job.head_count * job.pairs), job);
}

void Stream::start(const Launch& launch) {
  launch_rotations();
  if (launch.blocks > 0) device_->launch(launch);
}

void Stream::multiply(const ProductJob& job, Math math) {
  launch_rotations();
  device_->multiply(job, math);
}

void Stream::wait(bool keeps_a_region) {
  launch_rotations();
  const std::vector<std::shared_ptr<void>> unused = allocator_.take_unused(keeps_a_region);
  device_->synchronize();
}

void Stream::synchronize() {
  wait(true);
  staged_bytes_ = 0;
}

}  // namespace bitlens::gpu
