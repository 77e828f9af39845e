#pragma once

// NEON with the dot-product extension. See scalar.h for what the functions mean.

#include <arm_neon.h>

#include "backends/cpu/simd/types.h"

namespace bitlens::cpu::BITLENS_ISA {

constexpr int kTileVectors = 4;
constexpr int kFloatTileTokens = 5;
constexpr int kIntegerTileTokens = 4;
constexpr bool kSumsPairs = false;
constexpr int kFullCodeBias = 128;

inline Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

inline Floats maximum(Floats a, Floats b) { return vmaxq_f32(a, b); }

inline Words load_halves(const std::byte* from) { return vmovl_u16(load<uint16x4_t>(from)); }

inline Ints load_signed_bytes(const std::byte* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(from)))));
}

inline void store_halves(Words words, std::byte* to) { store(vmovn_u32(words), to); }

inline void store_bytes(Words words, int8_t* to) {
  const uint16x4_t halves = vmovn_u32(words);
  store(vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0), to);
}

inline Floats load_f16(const std::byte* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }

inline void store_f16(Floats values, std::byte* to) { store(vcvt_f16_f32(values), to); }

template <int kBits, int kSteps>
Ints dot_bytes(Ints sum, Words codes, Words inputs) {
  if constexpr (kBits == 8) codes ^= 0x80808080;
  return vdotq_s32(sum, as<int8x16_t>(codes), as<int8x16_t>(inputs));
}

template <int kBits, int kSteps>
Ints finish_dot(Ints sum) {
  return sum;
}

inline Ints dot_words(Ints sum, Words a, Words b) {
  const auto left = as<int16x8_t>(a);
  const auto right = as<int16x8_t>(b);
  const int32x4_t low = vmull_s16(vget_low_s16(left), vget_low_s16(right));
  return sum + vpaddq_s32(low, vmull_high_s16(left, right));
}

inline Floats look_up_floats(const float* table, Words codes) {
  const Words byte_indices = (codes & 15) * 0x04040404 + 0x03020100;
  const uint8x16x4_t bytes = vld1q_u8_x4(reinterpret_cast<const uint8_t*>(table));
  return as<Floats>(vqtbl4q_u8(bytes, as<uint8x16_t>(byte_indices)));
}

inline Words gather(const uint32_t* table, const uint32_t* indices) {
  return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

class ByteTable {
 public:
  explicit ByteTable(const uint8_t* table) : table_(vld1q_u8(table)) {}

  Words operator()(Words codes) const {
    return as<Words>(vqtbl1q_u8(table_, as<uint8x16_t>(codes)));
  }

 private:
  uint8x16_t table_;
};

class WordTable {
 public:
  explicit WordTable(const int16_t* table)
      : bytes_(vld1q_u8_x2(reinterpret_cast<const uint8_t*>(table))) {}

  Words operator()(Words codes) const {
    const Words byte_indices = (codes & 0x000f000f) * 0x0202 + 0x01000100;
    return as<Words>(vqtbl2q_u8(bytes_, as<uint8x16_t>(byte_indices)));
  }

 private:
  uint8x16x2_t bytes_;
};

}  // namespace bitlens::cpu::BITLENS_ISA
