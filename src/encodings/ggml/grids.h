#pragma once

// The tables of ggml's grid types, and what those types share.

#include <bit>

#include "encodings/ggml/bit_fields.h"

namespace bitlens::ggml {

extern const std::array<uint32_t, 256> kIq2XxsGrid;
extern const std::array<uint32_t, 512> kIq2XsGrid;
extern const std::array<uint32_t, 1024> kIq2SGrid;
extern const std::array<uint32_t, 256> kIq3XxsGrid;
extern const std::array<uint32_t, 512> kIq3SGrid;
/// IQ1's 2,048 vectors, then the same with bit 3 of each code set, for the shift downwards.
extern const std::array<uint32_t, 4096> kIq1Grid;
/// Every vector of eight trits, indexed as a base-3 number whose lowest digit is the first.
extern const std::array<uint32_t, 8192> kTritGrid;

/// IQ2's magnitudes, with the factor of 1/8 that its scales have.
constexpr std::array<float, 8> kIq2Magnitudes = {8 / 8.0F, 25 / 8.0F, 43 / 8.0F};

/// 256 weights, each scale · (2 · sub_scale + 1) · ±a magnitude that the grid picks.
constexpr Layout signed_grid_layout(Grid grid, int sub_group, std::array<float, 8> magnitudes) {
  Layout layout{.kind = Layout::Kind::codebook,
                .dtype = DType::f16,
                .bits = 1,
                .group = 256,
                .sub_group = sub_group,
                .sub_bits = 4,
                .sub_scale = Layout::SubScale::odd,
                .grid = grid};
  for (int code = 0; code < 8; ++code) {
    layout.codebook[code] = magnitudes[code];
    layout.codebook[8 + code] = -magnitudes[code];
  }
  return layout;
}

/// The same scales, times a trit less 1 that is shifted up or down by 1/8.
constexpr Layout iq1_layout(int sub_group) {
  Layout layout = signed_grid_layout({kIq1Grid.data(), 8, 12}, sub_group, {});
  layout.bits = 0;
  layout.codebook = {-0.875, 0.125, 1.125, 0, 0, 0, 0, 0, -1.125, -0.125, 0.875};
  return layout;
}

/// Eight signs from the low seven bits: the eighth makes the number of minus signs even.
inline void split_even_signs(uint32_t bits, uint8_t* codes) {
  const uint32_t seven = bits & 127;
  split_bits(seven | (std::popcount(seven) & 1) << 7, codes);
}

/// A word of four such runs of signs, and a sub-scale in its top nibble.
inline void split_signs_and_sub_scale(const uint8_t* bytes, int64_t sub_block,
                                      const Fields& fields) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  fields.sub_scales[sub_block] = word >> 28;
  for (int64_t j = 0; j < 4; ++j)
    split_even_signs(word >> (7 * j), fields.codes + 32 * sub_block + 8 * j);
}

}  // namespace bitlens::ggml
