#include "base/os/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/os/system.h"

namespace bitlens {

Memory allocate_pages(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = bytes >= kHugePage;
  const size_t mapped = std::max<size_t>(1, huge ? bytes + kHugePage : bytes);  // Room to align.
  void* address = mmap(nullptr, mapped, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) fail("out of memory: cannot allocate {} MB", bytes / 1'000'000);

  auto* start = static_cast<std::byte*>(address);
  if (huge) {
    start += -reinterpret_cast<uintptr_t>(address) % kHugePage;
    prefer_huge_pages(start, bytes);
  }
  return {start, [address, mapped](std::byte*) { munmap(address, mapped); }};
}

Memory allocate_block(size_t bytes) {
  constexpr size_t kSmallestMapping = 2 << 20;  // A process may have only so many mappings.
  constexpr std::align_val_t kCacheLine{64};
  if (bytes >= kSmallestMapping) return allocate_pages(bytes);
  return {static_cast<std::byte*>(operator new(bytes, kCacheLine)),
          [](std::byte* block) { operator delete(block, kCacheLine); }};
}

Memory Arena::allocate(size_t bytes) {
  constexpr size_t kRegionBytes = size_t{256} << 20;
  constexpr int64_t kCacheLine = 64;
  bytes = round_up(static_cast<int64_t>(bytes), kCacheLine);
  if (bytes > capacity_ - used_) {
    region_ = allocate_pages(std::max(bytes, kRegionBytes));
    capacity_ = std::max(bytes, kRegionBytes);
    used_ = 0;
  }
  Memory block(region_, region_.get() + used_);
  used_ += bytes;
  return block;
}

}  // namespace bitlens
