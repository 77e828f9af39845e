#include "backends/cpu/kernels/chunk.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

using ScaleRows = float (*)[kPanelRows];

/// One level: each of `blocks` rows of `to` is a copy of its group's values.
template <DType kType>
void widen_groups(const std::byte* groups, int group, int64_t blocks, float factor, ScaleRows to) {
  const int shift = __builtin_ctz(group / kBlockColumns);
  for (int64_t block = 0; block < blocks; ++block) {
    const std::byte* from = groups + (block >> shift) * kPanelRows * size_of(kType);
    BITLENS_UNROLL
    for (int64_t row = 0; row < kPanelRows; row += kLanes) {
      store(load_as(kType, from + row * size_of(kType)) * factor, &to[block][row]);
    }
  }
}

/// Two levels: the chunk's one scale, times kCount fields of its bit stream from kFirst on.
template <int kBits, int kFirst, int kCount>
[[gnu::always_inline]] inline void multiply_levels(Floats outer, const std::byte* words, int zero,
                                                   float* __restrict to) {
  BITLENS_UNROLL
  for (int index = 0; index < kCount; ++index) {
    const int bit = (kFirst + index) * kBits;
    const std::byte* word = words + bit / 32 * kWordRowBytes;
    Words field = load<Words>(word) >> bit % 32;
    if (bit % 32 + kBits > 32) field |= load<Words>(word + kWordRowBytes) << (32 - bit % 32);
    store(outer * to_floats(as<Ints>(field & ((1U << kBits) - 1)) - zero), to + index * kPanelRows);
  }
}

template <int kBits, int kCount>
void expand_levels(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                   float factor, ChunkScales& expanded) {
  for (int64_t row = 0; row < kPanelRows; row += kLanes) {
    const std::byte* outer = chunk + row * size_of(layout.dtype);
    const std::byte* words = chunk + shape.sub_scales_at + 4 * row;
    const Floats scale = load_as(layout.dtype, outer) * factor;
    multiply_levels<kBits, 0, kCount>(scale, words, layout.sub_zero, &expanded.scales[0][row]);
    if (!layout.has_offset) continue;
    const Floats offset = load_as(layout.dtype, outer + shape.offsets_at);
    multiply_levels<kBits, kCount, kCount>(offset, words, 0, &expanded.offsets[0][row]);
  }
}

template <int kCount>
auto level_expander(int bits) {
  if (bits == 4) return expand_levels<4, kCount>;
  return bits == 6 ? expand_levels<6, kCount> : expand_levels<8, kCount>;
}

}  // namespace

void expand_scales(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                   float factor, ChunkScales& expanded) {
  if (layout.sub_group > 0) {
    const auto expand = has_half_blocks(layout) ? level_expander<2 * kChunkBlocks>(layout.sub_bits)
                                                : level_expander<kChunkBlocks>(layout.sub_bits);
    return expand(layout, shape, chunk, factor, expanded);
  }
  auto widen = widen_groups<DType::f32>;
  if (layout.dtype == DType::f16) widen = widen_groups<DType::f16>;
  if (layout.dtype == DType::bf16) widen = widen_groups<DType::bf16>;
  widen(chunk, layout.group, shape.blocks, factor, expanded.scales);
  if (layout.has_offset)
    widen(chunk + shape.offsets_at, layout.group, shape.blocks, 1, expanded.offsets);
}

PackedCodes<8> unpack_bytes(int bits, const std::byte* codes, int64_t blocks, ChunkBytes& scratch,
                            Prefetcher& prefetcher) {
  if (bits == 8) return {codes};
  with_constant<6>(bits, [&](auto kBits) {
    unpack<kBlockQuads>(PackedCodes<kBits>{codes}, blocks, scratch.words, prefetcher);
  });
  return {scratch.words};
}

}  // namespace bitlens::cpu::BITLENS_ISA
