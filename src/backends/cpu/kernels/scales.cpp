#include "backends/cpu/kernels/scales.h"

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

/// offset = −scale · the group's zero point
void apply_zero_points(const std::byte* words, int group, int64_t blocks, ChunkScales& expanded) {
  const int shift = __builtin_ctz(group / kBlockColumns);
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t field = block >> shift;
    BITLENS_UNROLL
    for (int64_t row = 0; row < kPanelRows; row += kLanes) {
      const Words zeros =
          load<Words>(words + field / 4 * kWordRowBytes + 4 * row) >> field % 4 * 8 & 255;
      store(load<Floats>(&expanded.scales[block][row]) * to_floats(-as<Ints>(zeros)),
            &expanded.offsets[block][row]);
    }
  }
}

using SubScale = Layout::SubScale;

template <SubScale kKind>
[[gnu::always_inline]] inline Floats value_of(Words field, int zero) {
  switch (kKind) {
    case SubScale::odd: return to_floats(as<Ints>(field + field + 1));
    case SubScale::e8m0: return field == 0 ? broadcast(0x1p-127F) : as<Floats>(field << 23);
    case SubScale::e4m3: return from_e4m3(field);
    case SubScale::linear: break;
  }
  return to_floats(as<Ints>(field) - zero);
}

/// Two levels: the chunk's one scale, times kCount fields of its bit stream from kFirst on. In a
/// short chunk this reads on into the codes, and writes scales that nothing uses.
template <SubScale kKind, int kBits, int kFirst, int kCount>
[[gnu::always_inline]] inline void multiply_levels(Floats outer, const std::byte* words, int zero,
                                                   float* __restrict to) {
  BITLENS_UNROLL
  for (int index = 0; index < kCount; ++index) {
    const int bit = (kFirst + index) * kBits;
    const std::byte* word = words + bit / 32 * kWordRowBytes;
    Words field = load<Words>(word) >> bit % 32;
    if (bit % 32 + kBits > 32) field |= load<Words>(word + kWordRowBytes) << (32 - bit % 32);
    store(outer * value_of<kKind>(field & ((1U << kBits) - 1), zero), to + index * kPanelRows);
  }
}

template <SubScale kKind, int kBits, int kCount>
void expand_levels(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                   float factor, ChunkScales& expanded) {
  for (int64_t row = 0; row < kPanelRows; row += kLanes) {
    const std::byte* outer = chunk + row * size_of(layout.dtype);
    const std::byte* words = chunk + shape.sub_scales_at + 4 * row;
    const Floats scale = load_as(layout.dtype, outer) * factor;
    multiply_levels<kKind, kBits, 0, kCount>(scale, words, layout.sub_zero,
                                             &expanded.scales[0][row]);
    if (kKind != SubScale::linear || !layout.has_offset) continue;
    const Floats offset = load_as(layout.dtype, outer + shape.offsets_at);
    multiply_levels<kKind, kBits, kCount, kCount>(offset, words, 0, &expanded.offsets[0][row]);
  }
}

template <int kCount>
auto level_expander(const Layout& layout) {
  switch (layout.sub_scale) {
    case SubScale::odd: return expand_levels<SubScale::odd, 4, kCount>;
    case SubScale::e8m0: return expand_levels<SubScale::e8m0, 8, kCount>;
    case SubScale::e4m3: return expand_levels<SubScale::e4m3, 8, kCount>;
    case SubScale::linear: break;
  }
  if (layout.sub_bits == 4) return expand_levels<SubScale::linear, 4, kCount>;
  return layout.sub_bits == 6 ? expand_levels<SubScale::linear, 6, kCount>
                              : expand_levels<SubScale::linear, 8, kCount>;
}

}  // namespace

void expand_scales(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                   float factor, ChunkScales& expanded) {
  if (layout.sub_group > 0) {
    const auto expand = has_half_blocks(layout) ? level_expander<2 * kChunkBlocks>(layout)
                                                : level_expander<kChunkBlocks>(layout);
    return expand(layout, shape, chunk, factor, expanded);
  }
  auto widen = widen_groups<DType::f32>;
  if (layout.dtype == DType::f16) widen = widen_groups<DType::f16>;
  if (layout.dtype == DType::bf16) widen = widen_groups<DType::bf16>;
  widen(chunk, layout.group, shape.blocks, factor, expanded.scales);
  if (layout.has_offset)
    widen(chunk + shape.offsets_at, layout.group, shape.blocks, 1, expanded.offsets);
  if (layout.has_zero_points)
    apply_zero_points(chunk + shape.sub_scales_at, layout.group, shape.blocks, expanded);
}

}  // namespace bitlens::cpu::BITLENS_ISA
