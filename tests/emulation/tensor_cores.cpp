// ldmatrix and mma, with the fragment layouts of NVIDIA's PTX ISA, in which a lane's group is
// lane / 4 and its place in that group is lane % 4. The lower half of a register comes first.

#include <emulated_ptx.h>

#include <cstring>

#include "base/dtype.h"
#include "emulation/threads.h"

inline namespace emulated_runtime {
namespace {

unsigned half_of(unsigned word, unsigned index) { return word >> (index % 2 * 16) & 0xffffU; }

}  // namespace

/// Without .trans, a lane would get elements 2 · place and the next of row `group`.
void load_transposed(unsigned (&matrices)[4], const void* row) {
  if (reinterpret_cast<uintptr_t>(row) % 16 != 0) __builtin_trap();
  Offer own{};
  std::memcpy(own.data(), row, 16);
  offer_to_warp(own);
  const unsigned group = threadIdx.x % kWarpThreads / 4;
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const unsigned first = 8 * matrix + threadIdx.x % 4 * 2;
    matrices[matrix] = half_of(offer_of(first)[group / 2], group) |
                       half_of(offer_of(first + 1)[group / 2], group) << 16;
  }
}

void multiply_fragments(bool is_bf16, float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                        unsigned b1) {
  offer_to_warp({a[0], a[1], a[2], a[3], b0, b1});
  const auto value = [&](unsigned word, unsigned depth) {
    return bitlens::from_bits(half_of(word, depth),
                              is_bf16 ? bitlens::DType::bf16 : bitlens::DType::f16);
  };
  for (unsigned i = 0; i < 4; ++i) {
    // Sums 0 and 1 are in row `group`, and the others eight rows down.
    const unsigned row = threadIdx.x % kWarpThreads / 4 + i / 2 * 8;
    const unsigned column = threadIdx.x % 4 * 2 + i % 2;
    for (unsigned depth = 0; depth < 16; ++depth) {
      // A's odd registers hold rows from 8, and its last two the depths from 8, as B's second does.
      const unsigned left = offer_of(row % 8 * 4 + depth % 8 / 2)[depth / 8 * 2 + row / 8];
      const unsigned right = offer_of(column * 4 + depth % 8 / 2)[4 + depth / 8];
      sums[i] += value(left, depth) * value(right, depth);
    }
  }
}

}  // namespace emulated_runtime
