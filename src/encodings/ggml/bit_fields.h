#pragma once

// The packings that several of ggml's block types share.

#include <cstdint>
#include <cstring>

#include "encodings/layout.h"

namespace bitlens::ggml {

constexpr uint16_t kF16SignBit = 0x8000;

/// Byte j holds code j in its low nibble and code j + kBytes in its high one.
template <int kBytes>
void split_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int j = 0; j < kBytes; ++j) {
    codes[j] = bytes[j] & 15;
    codes[j + kBytes] = bytes[j] >> 4;
  }
}

/// The reverse, for the low four bits of each code.
template <int kBytes>
void join_nibbles(const uint8_t* codes, uint8_t* bytes) {
  for (int j = 0; j < kBytes; ++j) bytes[j] = (codes[j] & 15) | codes[j + kBytes] << 4;
}

/// Bit pair p of byte j is code 32p + j.
inline void split_bit_pairs(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int j = 0; j < 32; ++j) {
    for (int pair = 0; pair < 4; ++pair) codes[32 * pair + j] = bytes[j] >> (2 * pair) & 3;
  }
}

/// Bit j of `bits`, as the lowest bit of byte j.
inline uint64_t spread_bits(uint8_t bits) {
  // Copy the byte eight times, keep bit j of copy j, and carry that up to the copy's top bit.
  const uint64_t isolated = bits * 0x0101010101010101ULL & 0x8040201008040201ULL;
  return (isolated + 0x7f7f7f7f7f7f7f7fULL) >> 7 & 0x0101010101010101ULL;
}

/// Bit j is code j.
inline void split_bits(uint8_t bits, uint8_t* codes) {
  const uint64_t eight_codes = spread_bits(bits);
  std::memcpy(codes, &eight_codes, 8);
}

/// Field `index` of a little-endian stream of fields whose width divides 8.
template <int kBits>
uint8_t field_at(const uint8_t* bytes, int64_t index) {
  return bytes[index * kBits / 8] >> (index * kBits % 8) & ((1 << kBits) - 1);
}

/// Bit j of the 32 in `bits` is the fifth bit of code j.
inline void add_fifth_bits(const uint8_t* bits, uint8_t* codes) {
  for (int64_t byte = 0; byte < 4; ++byte) {
    uint64_t eight_codes = 0;
    std::memcpy(&eight_codes, codes + 8 * byte, 8);
    eight_codes |= spread_bits(bits[byte]) << 4;
    std::memcpy(codes + 8 * byte, &eight_codes, 8);
  }
}

/// The reverse, into bytes that are zero.
inline void join_fifth_bits(const uint8_t* codes, uint8_t* bits) {
  for (int j = 0; j < 32; ++j) bits[j / 8] |= (codes[j] >> 4) << (j % 8);
}

/// Eight 6-bit scales and eight 6-bit minimums in 12 bytes. Bytes 0-3 and 4-7 hold the first four
/// of each; the last four have their low nibbles in bytes 8-11 and their top bits in the spare
/// two bits of bytes 0-7.
inline void split_six_bit_scales(const uint8_t* bytes, const Fields& fields) {
  for (int j = 0; j < 4; ++j) {
    fields.sub_scales[j] = bytes[j] & 63;
    fields.sub_offsets[j] = bytes[j + 4] & 63;
    fields.sub_scales[j + 4] = (bytes[j + 8] & 15) | (bytes[j] >> 6 << 4);
    fields.sub_offsets[j + 4] = (bytes[j + 8] >> 4) | (bytes[j + 4] >> 6 << 4);
  }
}

inline void join_six_bit_scales(const Fields& fields, uint8_t* bytes) {
  for (int j = 0; j < 4; ++j) {
    bytes[j] = fields.sub_scales[j] | (fields.sub_scales[j + 4] >> 4 << 6);
    bytes[j + 4] = fields.sub_offsets[j] | (fields.sub_offsets[j + 4] >> 4 << 6);
    bytes[j + 8] = (fields.sub_scales[j + 4] & 15) | fields.sub_offsets[j + 4] << 4;
  }
}

}  // namespace bitlens::ggml
