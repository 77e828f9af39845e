#pragma once

// The microkernel of fast math: rows × tokens of integer dot products in registers, scaled into f32
// sums after each block. The integers are exact and the f32 steps are the same in every tile, so
// neither a tile's shape nor where its codes come from changes a bit.

#include "backends/cpu/kernels/codes.h"
#include "backends/cpu/kernels/scales.h"

namespace bitlens::cpu::BITLENS_ISA {

/// Unsigned codes of up to kBits bits, times ByteBlocks, with kParts scales in a block.
template <int kBits, int kPartCount, bool kOffsets>
struct ByteArithmetic {
  using Block = ByteBlock;
  static constexpr int kParts = kPartCount;
  static constexpr int kSteps = kBlockQuads / kParts;
  static constexpr bool kHasOffset = kOffsets;
  static constexpr int kBias = kBits == 8 ? kFullCodeBias : 0;
  static constexpr bool kHasZero = !kOffsets || kBias != 0;

  static Ints step(Ints sum, Words codes, Words inputs) {
    return dot_bytes<kBits, kSteps>(sum, codes, inputs);
  }
  static Ints total(Ints sum) { return finish_dot<kBits, kSteps>(sum); }
  static float input_sum(const Block& block, int part) {
    return kParts == 1 ? block.sum : block.half_sums[part];
  }
};

/// Signed 16-bit codebook entries, times WordBlocks.
struct WordArithmetic {
  using Block = WordBlock;
  static constexpr int kParts = 1;
  static constexpr int kSteps = 2 * kBlockQuads;
  static constexpr bool kHasOffset = false;
  static constexpr int kBias = 0;
  static constexpr bool kHasZero = false;

  static Ints step(Ints sum, Words codes, Words inputs) { return dot_words(sum, codes, inputs); }
  static Ints total(Ints sum) { return sum; }
  static float input_sum(const Block& /*block*/, int /*part*/) { return 0; }
};

/// One chunk of a panel, and the inputs and sums from a tile's first token on.
template <class Block>
struct TileOperands {
  const ChunkScales* scales;
  int64_t blocks;
  int zero;
  const Block* input;  ///< `[token][kChunkBlocks]`
  float* sums;         ///< `[token][kPanelRows]`
};

/// Adds the chunk's products for kVectors vectors of rows, from `row` on, and kTokens tokens.
template <class Arithmetic, int kVectors, int kTokens, class Codes>
[[gnu::noinline]] void multiply_tile(Codes codes,
                                     const TileOperands<typename Arithmetic::Block> operands,
                                     int64_t row, Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  const Floats minus_zero = broadcast(static_cast<float>(Arithmetic::kBias - operands.zero));
  codes.words += 4 * row;
  const auto* blocks = operands.input;
  const float* scales = operands.scales->scales[0] + row;
  float* sums = operands.sums + row;
  for (const auto* end = blocks + operands.blocks; blocks != end; ++blocks) {
    // Hiding the pointers keeps each address a register plus a constant. GCC would otherwise work
    // out every one before the loop, and spill them.
    asm("" : "+r"(codes.words), "+r"(scales), "+r"(sums));
    prefetcher.step();
    if constexpr (kTokens > 2) {
      // The next tile's input, which on long rows comes from beyond the L2 cache.
      constexpr int64_t kShare = kTokens * sizeof(*blocks);
      const auto* ahead =
          reinterpret_cast<const std::byte*>(operands.input + kTokens * kChunkBlocks) +
          (blocks - operands.input) * kShare;
      BITLENS_UNROLL
      for (int64_t line = 0; line < kShare; line += 64) __builtin_prefetch(ahead + line);
    }
    BITLENS_UNROLL
    for (int part = 0; part < Arithmetic::kParts; ++part) {
      Ints dots[kTokens][kVectors] = {};
      BITLENS_UNROLL
      for (int i = 0; i < Arithmetic::kSteps; ++i) {
        const int step = part * Arithmetic::kSteps + i;
        Words weights[kVectors];
        BITLENS_UNROLL
        for (int v = 0; v < kVectors; ++v) weights[v] = codes(step, v * kLanes);
        BITLENS_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          const auto* inputs = reinterpret_cast<const uint32_t*>(blocks[t * kChunkBlocks].codes);
          const Words four_bytes = Words{} + load<uint32_t>(inputs + step);
          BITLENS_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            dots[t][v] = Arithmetic::step(dots[t][v], weights[v], four_bytes);
          }
        }
      }

      const float* offsets = scales + ChunkScales::kOffsetsAt;
      BITLENS_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const auto& input = blocks[t * kChunkBlocks];
        const Floats input_scale = broadcast(input.scale);
        const Floats input_sum = broadcast(Arithmetic::input_sum(input, part));
        BITLENS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          // scale · (Σ code · x − zero · Σ x) + offset · Σ x
          float* place = sums + t * kPanelRows + v * kLanes;
          const Floats dot = to_floats(Arithmetic::total(dots[t][v]));
          const Floats centred = Arithmetic::kHasZero
                                     ? multiply_add(dot, input_scale, minus_zero * input_sum)
                                     : dot * input_scale;
          Floats sum =
              multiply_add(centred, load<Floats>(scales + v * kLanes), load<Floats>(place));
          if constexpr (Arithmetic::kHasOffset) {
            sum = multiply_add(load<Floats>(offsets + v * kLanes), input_sum, sum);
          }
          store(sum, place);
        }
      }
      scales += kPanelRows;
    }
    codes.words += Codes::kBlockBytes;
  }
  shared_prefetcher = prefetcher;
}

}  // namespace bitlens::cpu::BITLENS_ISA
