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

/// Two levels: the chunk's one scale, times each field of the bit stream from `first` on.
struct SubScales {
  const std::byte* words;
  int bits;
  int64_t first;
  int64_t count;
  int zero;
};

void multiply_levels(DType dtype, const std::byte* outer, float factor, const SubScales inner,
                     ScaleRows to) {
  constexpr int64_t kVectors = 4;
  const uint32_t mask = (1U << inner.bits) - 1;
  for (int64_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    Floats scales[kVectors];
    BITLENS_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      scales[v] = load_as(dtype, outer + (row + v * kLanes) * size_of(dtype)) * factor;
    }
    for (int64_t index = 0; index < inner.count; ++index) {
      const auto bit = static_cast<uint32_t>((inner.first + index) * inner.bits);
      const std::byte* words = inner.words + bit / 32 * kWordRowBytes + 4 * row;
      const uint32_t shift = bit % 32;
      const bool straddles = bit % 32 + inner.bits > 32;
      BITLENS_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        Words field = load<Words>(words + v * kVectorBytes) >> shift;
        if (straddles)
          field |= load<Words>(words + kWordRowBytes + v * kVectorBytes) << (32 - shift);
        const Floats level = to_floats(as<Ints>(field & mask) - inner.zero);
        store(scales[v] * level, &to[index][row + v * kLanes]);
      }
    }
  }
}

}  // namespace

void expand_scales(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                   float factor, ChunkScales& expanded) {
  const auto expand = [&](const std::byte* outer, int64_t first, int zero, ScaleRows to) {
    if (layout.sub_group > 0) {
      const SubScales inner{chunk + shape.sub_scales_at, layout.sub_bits, first, shape.sub_groups,
                            zero};
      multiply_levels(layout.dtype, outer, factor, inner, to);
    } else if (layout.dtype == DType::f16) {
      widen_groups<DType::f16>(outer, layout.group, shape.blocks, factor, to);
    } else if (layout.dtype == DType::bf16) {
      widen_groups<DType::bf16>(outer, layout.group, shape.blocks, factor, to);
    } else {
      widen_groups<DType::f32>(outer, layout.group, shape.blocks, factor, to);
    }
  };
  expand(chunk, 0, layout.sub_zero, expanded.scales);
  if (layout.has_offset) expand(chunk + shape.offsets_at, shape.sub_groups, 0, expanded.offsets);
}

PackedCodes<8> unpack_bytes(int bits, const std::byte* codes, int64_t blocks, ChunkBytes& scratch) {
  if (bits == 8) return {codes};
  with_constant<6>(bits, [&](auto kBits) {
    unpack<kBlockQuads>(PackedCodes<kBits>{codes}, blocks, scratch.words);
  });
  return {scratch.words};
}

}  // namespace bitlens::cpu::BITLENS_ISA
