#pragma once

#include <cstdint>

// What only nvcc compiles. The tests' emulation has its own version of each.

namespace bitlens::BITLENS_CUDA {

/// How the runtime names a kernel.
template <auto kKernel>
const void* handle_of() {
  return reinterpret_cast<const void*>(kKernel);
}

// A pointer that is cast from an address would give generic loads, which are slower than these.

__device__ __forceinline__ void load_global(uint16_t& bits, uint64_t address) {
  asm volatile("ld.global.b16 %0, [%1];" : "=h"(bits) : "l"(address) : "memory");
}

__device__ __forceinline__ void load_global(unsigned& bits, uint64_t address) {
  asm volatile("ld.global.b32 %0, [%1];" : "=r"(bits) : "l"(address) : "memory");
}

__device__ __forceinline__ void load_global(uint64_t& bits, uint64_t address) {
  asm volatile("ld.global.b64 %0, [%1];" : "=l"(bits) : "l"(address) : "memory");
}

__device__ __forceinline__ void load_global(uint4& bits, uint64_t address) {
  asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(address)
               : "memory");
}

/// blockIdx.x, such that the compiler keeps nothing that it worked out from an earlier reading.
__device__ __forceinline__ int fresh_block_index() {
  int index = 0;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(index));
  return index;
}

__device__ __forceinline__ void prefetch_to_l2(uint64_t address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The host never starts the kernels that use the rest below compute capability 8.0.

/// ldmatrix.x4.trans. Lanes 8i to 8i + 7 give the 16-byte rows of matrix i, in shared memory.
__device__ __forceinline__ void load_transposed(unsigned (&matrices)[4], const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(address)
               : "memory");
}

#define BITLENS_MMA(type)                                                        \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

/// mma.m16n8k16: sums += a × b, for a warp's fragments.
template <bool kIsBf16>
__device__ __forceinline__ void multiply_fragments(float (&sums)[4], const unsigned (&a)[4],
                                                   unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsBf16) {
    BITLENS_MMA("bf16");
  } else {
    BITLENS_MMA("f16");
  }
#endif
}

#undef BITLENS_MMA

}  // namespace bitlens::BITLENS_CUDA
