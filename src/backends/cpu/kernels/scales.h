#pragma once

// Reading the scales of one chunk of a quantized panel; ../panel_format.h gives its arrangement.

#include "backends/cpu/kernels/declarations.h"

namespace bitlens::cpu::BITLENS_ISA {

/// A chunk's scales and offsets as f32, both levels multiplied out, for each block of 32 columns or
/// each half of one. Tiles read only this, so no tile depends on how scales are stored.
struct alignas(64) ChunkScales {
  static constexpr int64_t kOffsetsAt = 2 * kChunkBlocks * kPanelRows;

  float scales[2 * kChunkBlocks][kPanelRows];
  float offsets[2 * kChunkBlocks][kPanelRows];
};

/// Whether the layout has a scale for each half of a block.
inline bool has_half_blocks(const Layout& layout) { return layout.sub_group == kBlockColumns / 2; }

/// Also multiplies the scales by `factor`.
void expand_scales(const Layout& layout, const ChunkShape& shape, const std::byte* chunk,
                   float factor, ChunkScales& expanded);

}  // namespace bitlens::cpu::BITLENS_ISA
