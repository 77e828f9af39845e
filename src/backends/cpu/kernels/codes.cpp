#include "backends/cpu/kernels/codes.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

/// Writes the field at `bit` of each row's bit stream.
[[gnu::always_inline]] inline void read_fields(const std::byte* stream, unsigned bit, int width,
                                               uint32_t* fields) {
  const std::byte* word = stream + bit / 32 * kWordRowBytes;
  const bool crosses_words = bit % 32 + width > 32;
  BITLENS_UNROLL
  for (int64_t row = 0; row < kPanelRows; row += kLanes) {
    Words field = load<Words>(word + 4 * row) >> bit % 32;
    if (crosses_words) field |= load<Words>(word + kWordRowBytes + 4 * row) << (32 - bit % 32);
    store(field & ((1U << width) - 1), fields + row);
  }
}

template <int kWidth, bool kHasSigns>
void unpack_grid(const Grid grid, const ChunkShape& shape, const std::byte* chunk, ByteTable table,
                 std::byte* __restrict to, Prefetcher& prefetcher) {
  constexpr int kQuads = kWidth / 4;
  const std::byte* signs = chunk + shape.codes_at;
  unsigned bit = 0;
  for (int64_t blocks = shape.blocks; blocks > 0; --blocks, signs += kWordRowBytes) {
    prefetcher.step();
    // A block's indices are all stored before any is loaded, or each load would wait for its store.
    alignas(64) uint32_t indices[kBlockQuads / kQuads][kPanelRows];
    for (uint32_t* of_rows : indices) {
      read_fields(chunk + shape.indices_at, bit, grid.index_bits, of_rows);
      bit += grid.index_bits;
    }
    BITLENS_UNROLL
    for (int first = 0; first < kBlockQuads; first += kQuads, to += kQuads * kWordRowBytes) {
      for (int64_t row = 0; row < kPanelRows; row += kLanes) {
        const Words entry = gather(grid.entries, indices[first / kQuads] + row);
        BITLENS_UNROLL
        for (int i = 0; i < kQuads; ++i) {
          Words codes = kQuads == 1 ? entry : entry >> 4 * i & 0x0f0f0f0f;
          if (kHasSigns) {
            const auto all_signs = load<Words>(signs + 4 * row);
            const int shift = first + i - 3;
            codes |= (shift >= 0 ? all_signs >> shift : all_signs << -shift) & 0x08080808;
          }
          store(table(codes), to + i * kWordRowBytes + 4 * row);
        }
      }
    }
  }
}

}  // namespace

PackedCodes<8> unpack_bytes(int bits, const std::byte* codes, int64_t blocks, ChunkBytes& scratch,
                            Prefetcher& prefetcher) {
  if (bits == 8) return {codes};
  with_constant<6>(bits, [&](auto kBits) {
    unpack<kBlockQuads>(PackedCodes<kBits>{codes}, blocks, scratch.words, prefetcher);
  });
  return {scratch.words};
}

PackedCodes<8> unpack_entries(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                              const uint8_t* table, ChunkBytes& scratch, Prefetcher& prefetcher) {
  if (layout.grid.width > 0) {
    auto unpack_vectors = layout.bits > 0 ? unpack_grid<8, true> : unpack_grid<8, false>;
    if (layout.grid.width == 4)
      unpack_vectors = layout.bits > 0 ? unpack_grid<4, true> : unpack_grid<4, false>;
    unpack_vectors(layout.grid, shape, chunk, ByteTable(table), scratch.words, prefetcher);
  } else {
    with_constant<4>(layout.bits, [&](auto kBits) {
      const TranslatedCodes<kBits> codes{{chunk + shape.codes_at}, ByteTable(table)};
      unpack<kBlockQuads>(codes, shape.blocks, scratch.words, prefetcher);
    });
  }
  return {scratch.words};
}

}  // namespace bitlens::cpu::BITLENS_ISA
