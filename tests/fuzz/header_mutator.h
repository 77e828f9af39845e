#pragma once

// Most of a checkpoint is weights, whose values steer no parser. This aims at the rest.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

/// Nine times in ten, changes a short stretch near the start, and keeps the length.
// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  constexpr size_t kStretch = 16;
  constexpr size_t kUsualHeader = 12'000;
  std::minstd_rand random(seed);
  if (size <= kStretch || random() % 10 == 0) return LLVMFuzzerMutate(data, size, most);
  uint8_t* stretch = data + random() % std::min(size - kStretch, kUsualHeader);
  uint8_t changed[kStretch];
  std::memcpy(changed, stretch, kStretch);
  if (LLVMFuzzerMutate(changed, kStretch, kStretch) == kStretch)
    std::memcpy(stretch, changed, kStretch);
  else
    stretch[0] = static_cast<uint8_t>(random());
  return size;
}
