#pragma once

// Reading the codes of one chunk of a quantized panel; ../panel_format.h gives its arrangement.

#include "backends/cpu/kernels/prefetcher.h"

namespace bitlens::cpu::BITLENS_ISA {

/// Codes of kBits bits, read as a byte each. With 8 bits it is also the unpacked form of any codes.
template <int kBits>
struct PackedCodes {
  static constexpr int64_t kBlockBytes = kBits * kWordRowBytes;

  const std::byte* words;

  /// One quad of the block at `words`, for the rows from `row` on.
  [[gnu::always_inline]] Words operator()(int quad, int64_t row) const {
    constexpr int kLow = low_plane_bits(kBits);
    const std::byte* start = words + 4 * row;
    const Words low = plane<kLow, 0>(start, quad);
    if constexpr (kBits == kLow)
      return low;
    else
      return low | plane<kBits - kLow, kLow>(start + kLow * kWordRowBytes, quad);
  }

 private:
  /// A quad's bits of one plane, moved to bit kFirstBit of each byte.
  template <int kWidth, int kFirstBit>
  [[gnu::always_inline]] static Words plane(const std::byte* start, int quad) {
    constexpr uint32_t kMask = (((1U << kWidth) - 1) << kFirstBit) * 0x01010101U;
    const auto word = load<Words>(start + quad % kWidth * kWordRowBytes);
    const int shift = quad / kWidth * kWidth - kFirstBit;
    return (shift >= 0 ? word >> shift : word << -shift) & kMask;
  }
};

/// A codebook's codes, each replaced by its byte in a table.
template <int kBits>
struct TranslatedCodes : PackedCodes<kBits> {
  ByteTable table;

  [[gnu::always_inline]] Words operator()(int quad, int64_t row) const {
    return table(PackedCodes<kBits>::operator()(quad, row));
  }
};

/// Writes what `codes` gives at each of a block's kSteps steps to `to`, as `[block][step][row]`.
template <int kSteps, class Codes>
void unpack(Codes codes, int64_t blocks, std::byte* __restrict to, Prefetcher& prefetcher) {
  for (int64_t block = 0; block < blocks; ++block, to += kSteps * kWordRowBytes) {
    prefetcher.step();
    BITLENS_UNROLL
    for (int64_t row = 0; row < kPanelRows; row += kLanes) {
      BITLENS_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        store(codes(step, row), to + step * kWordRowBytes + 4 * row);
      }
    }
    codes.words += Codes::kBlockBytes;
  }
}

/// Room for a chunk's codes at a byte each.
struct alignas(64) ChunkBytes {
  std::byte words[kChunkColumns * kPanelRows];
};

/// A chunk's codes at a byte each: in `scratch`, unless they are stored that way.
PackedCodes<8> unpack_bytes(int bits, const std::byte* codes, int64_t blocks, ChunkBytes& scratch,
                            Prefetcher& prefetcher);

/// A codebook's codes, with or without a grid, each replaced by its byte in `table`, in `scratch`.
PackedCodes<8> unpack_entries(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                              const uint8_t* table, ChunkBytes& scratch, Prefetcher& prefetcher);

}  // namespace bitlens::cpu::BITLENS_ISA
