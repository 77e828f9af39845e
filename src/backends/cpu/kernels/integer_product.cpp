// A quantized panel times quantized activations. Many tokens share one unpacking of each chunk; a
// few, which wait on memory, unpack in registers.

#include "backends/cpu/kernels/integer_tile.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

/// Codebook entries at 16 bits. Steps 2q and 2q + 1 are the even and odd columns of quad q.
struct CodebookWords {
  static constexpr int64_t kBlockBytes = 4 * kWordRowBytes;

  const std::byte* words;
  WordTable table;

  [[gnu::always_inline]] Words operator()(int step, int64_t row) const {
    const int quad = step / 2;
    const auto word = load<Words>(words + quad % 4 * kWordRowBytes + 4 * row);
    return table(word >> (quad / 4 * 4 + step % 2 * 8));
  }
};

/// What unpack() wrote from CodebookWords.
struct UnpackedWords {
  static constexpr int64_t kBlockBytes = WordArithmetic::kSteps * kWordRowBytes;

  const std::byte* words;

  [[gnu::always_inline]] Words operator()(int step, int64_t row) const {
    return load<Words>(words + step * kWordRowBytes + 4 * row);
  }
};

/// The most tokens for which unpacking in each tile beats unpacking once, given the widest tile.
constexpr int64_t packed_reach(int bits, int tile_tokens) {
  return bits == 4 && tile_tokens > 1 ? 2 * tile_tokens : tile_tokens;
}

/// A single token leaves registers for more rows.
constexpr int tile_vectors(int64_t tokens) { return tokens == 1 ? 4 : kTileVectors; }

/// Adds one chunk's products for `tokens` tokens, in tiles of up to kMost.
template <class Arithmetic, int kMost, class Codes>
void multiply_chunk(Codes codes, TileOperands<typename Arithmetic::Block> operands, int64_t tokens,
                    Prefetcher& prefetcher) {
  while (tokens > 0) {
    const int64_t count = next_tile_tokens(tokens, kMost);
    with_constant<kMost>(count, [&](auto kTokens) {
      constexpr int kVectors = tile_vectors(kTokens);
      for (int64_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
        multiply_tile<Arithmetic, kVectors, kTokens>(codes, operands, row, prefetcher);
      }
    });
    tokens -= count;
    operands.input += count * kChunkBlocks;
    operands.sums += count * kPanelRows;
  }
}

/// Calls `work(chunk, shape, operands, prefetcher)` for each chunk, with its scales expanded.
template <class Block, class Work>
void for_each_chunk(const PanelProduct& product, float scale_factor, bool unpacks,
                    const Work& work) {
  const PanelFormat& format = *product.format;
  const auto* input = reinterpret_cast<const Block*>(product.input.data);
  const int64_t tiles = divide_up(product.tokens, kIntegerTileTokens) *
                        (kPanelRows / (tile_vectors(product.tokens) * kLanes));
  const int64_t passes = tiles + (unpacks ? 1 : 0);  // Each steps the prefetcher once a block.
  __builtin_memset(product.sums, 0, product.tokens * kPanelRows * sizeof(float));
  ChunkScales scales;
  for (int64_t index = 0; index < format.chunks; ++index) {
    const ChunkShape& shape = format.shape_of(index);
    const std::byte* chunk = product.panel + index * format.full_chunk.bytes;
    Prefetcher prefetcher(after(chunk, shape.bytes), passes * shape.blocks + 1);
    prefetcher.step();
    expand_scales(format.layout, shape, chunk, scale_factor, scales);
    const int64_t token = index * product.input.capacity + product.input.first_token;
    const TileOperands<Block> operands{&scales, shape.blocks, format.layout.zero + format.byte_zero,
                                       input + token * kChunkBlocks, product.sums};
    work(chunk, shape, operands, prefetcher);
  }
}

template <int kBits, int kParts, bool kOffsets>
void multiply_bytes(const PanelProduct& product) {
  // Only the headroom of the sums depends on the width, so widths share their unpacked tiles.
  constexpr int kNarrow = kParts == 1 ? 5 : 6;
  using Arithmetic = ByteArithmetic<kBits <= kNarrow ? kNarrow : 8, kParts, kOffsets>;
  // Each count is another tile to compile, so only the commonest widths have several.
  constexpr int kPackedTokens = kBits >= 4 && kIntegerTileTokens >= 4 ? kIntegerTileTokens : 1;
  const bool unpacks = kBits < 8 && product.tokens > packed_reach(kBits, kPackedTokens);
  ChunkBytes scratch;
  for_each_chunk<ByteBlock>(
      product, 1, unpacks,
      [&](const std::byte* chunk, const ChunkShape& shape, auto operands, Prefetcher& prefetcher) {
        const std::byte* codes = chunk + shape.codes_at;
        if (unpacks || kBits == 8) {
          const PackedCodes<8> bytes =
              unpack_bytes(kBits, codes, operands.blocks, scratch, prefetcher);
          multiply_chunk<Arithmetic, kIntegerTileTokens>(bytes, operands, product.tokens,
                                                         prefetcher);
        } else {
          multiply_chunk<Arithmetic, kPackedTokens>(PackedCodes<kBits>{codes}, operands,
                                                    product.tokens, prefetcher);
        }
      });
}

template <int kBits>
void multiply_bytes(const PanelProduct& product) {
  const Layout& layout = product.format->layout;
  if constexpr (allows_half_blocks(kBits, false)) {
    if (has_half_blocks(layout) && !layout.has_offset)
      return multiply_bytes<kBits, 2, false>(product);
  }
  if constexpr (allows_half_blocks(kBits, true)) {
    if (has_half_blocks(layout)) return multiply_bytes<kBits, 2, true>(product);
  }
  return adds_offsets(layout) ? multiply_bytes<kBits, 1, true>(product)
                              : multiply_bytes<kBits, 1, false>(product);
}

/// A codebook that fits kBits bits multiplies like codes of that width.
template <int kBits, int kParts>
void multiply_byte_entries(const PanelProduct& product) {
  using Arithmetic = ByteArithmetic<kBits, kParts, false>;
  constexpr int kPackedTokens = kParts == 1 && kIntegerTileTokens >= 4 ? 4 : 1;
  const PanelFormat& format = *product.format;
  const bool unpacks = format.layout.bits != 4 || product.tokens > kPackedTokens;
  const ByteTable table(format.byte_codebook);
  ChunkBytes scratch;
  const auto multiply = [&](const std::byte* chunk, const ChunkShape& shape, auto operands,
                            Prefetcher& prefetcher) {
    if (unpacks) {
      const PackedCodes<8> bytes =
          unpack_entries(format.layout, shape, chunk, format.byte_codebook, scratch, prefetcher);
      multiply_chunk<Arithmetic, kIntegerTileTokens>(bytes, operands, product.tokens, prefetcher);
    } else {
      const TranslatedCodes<4> codes{{chunk + shape.codes_at}, table};
      multiply_chunk<Arithmetic, kPackedTokens>(codes, operands, product.tokens, prefetcher);
    }
  };
  for_each_chunk<ByteBlock>(product, format.byte_step, unpacks, multiply);
}

void multiply_words(const PanelProduct& product) {
  const WordTable table(product.format->word_codebook);
  const int64_t tokens = product.tokens;
  alignas(64) std::byte scratch[kChunkBlocks * UnpackedWords::kBlockBytes];
  const auto multiply = [&](const std::byte* chunk, const ChunkShape& shape, auto operands,
                            Prefetcher& prefetcher) {
    const CodebookWords words{chunk + shape.codes_at, table};
    if (tokens == 1) return multiply_chunk<WordArithmetic, 1>(words, operands, tokens, prefetcher);
    unpack<WordArithmetic::kSteps>(words, operands.blocks, scratch, prefetcher);
    multiply_chunk<WordArithmetic, kIntegerTileTokens>(UnpackedWords{scratch}, operands, tokens,
                                                       prefetcher);
  };
  for_each_chunk<WordBlock>(product, product.format->word_step, tokens > 1, multiply);
}

}  // namespace

void multiply_integers(const PanelProduct& product) {
  if (product.input.form == InputForm::words) return multiply_words(product);
  const Layout& layout = product.format->layout;
  if (layout.kind == Layout::Kind::codebook) {
    const bool is_narrow = product.format->largest_byte < 32;
    if (has_half_blocks(layout))
      return is_narrow ? multiply_byte_entries<6, 2>(product)
                       : multiply_byte_entries<8, 2>(product);
    return is_narrow ? multiply_byte_entries<5, 1>(product) : multiply_byte_entries<8, 1>(product);
  }
  switch (layout.bits) {
    case 2: return multiply_bytes<2>(product);
    case 3: return multiply_bytes<3>(product);
    case 4: return multiply_bytes<4>(product);
    case 5: return multiply_bytes<5>(product);
    case 6: return multiply_bytes<6>(product);
    default: return multiply_bytes<8>(product);
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
