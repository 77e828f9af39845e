// A quantized panel times quantized activations. Many tokens share one unpacking of each chunk; a
// single token, which waits on memory, unpacks in registers.

#include "backends/cpu/kernels/integer_tile.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

constexpr int kSingleTokenVectors = 4;

/// How far ahead of the chunk in use the panel is fetched.
constexpr int64_t kChunksAhead = 1;

/// Codebook entries at 16 bits. Steps 2q and 2q + 1 are the even and odd columns of quad q.
struct CodebookWords {
  const std::byte* words;
  WordTable table;

  [[gnu::always_inline]] Words operator()(int64_t block, int step, int64_t row) const {
    const int quad = step / 2;
    const auto word = load<Words>(words + (4 * block + quad % 4) * kWordRowBytes + 4 * row);
    return table(word >> (quad / 4 * 4 + step % 2 * 8));
  }
};

/// What unpack() wrote from CodebookWords.
struct UnpackedWords {
  const std::byte* words;

  [[gnu::always_inline]] Words operator()(int64_t block, int step, int64_t row) const {
    return load<Words>(words + (block * WordArithmetic::kSteps + step) * kWordRowBytes + 4 * row);
  }
};

/// Adds one chunk's products for one token.
template <class Arithmetic, class Codes>
void multiply_one(Codes codes, TileOperands<typename Arithmetic::Block> operands,
                  const std::byte* upcoming, int64_t upcoming_bytes) {
  constexpr int64_t kRows = kSingleTokenVectors * kLanes;
  Prefetcher prefetcher(upcoming, upcoming_bytes, operands.blocks * (kPanelRows / kRows));
  for (int64_t row = 0; row < kPanelRows; row += kRows) {
    multiply_tile<Arithmetic, kSingleTokenVectors, 1>(codes, operands, row, prefetcher);
  }
}

/// Adds one chunk's products for any number of tokens.
template <class Arithmetic, class Codes>
void multiply_many(Codes codes, TileOperands<typename Arithmetic::Block> operands, int64_t tokens,
                   const std::byte* upcoming, int64_t upcoming_bytes) {
  constexpr int64_t kRows = kTileVectors * kLanes;
  int64_t tiles = divide_up(tokens, kIntegerTileTokens);
  Prefetcher prefetcher(upcoming, upcoming_bytes, tiles * operands.blocks * (kPanelRows / kRows));
  for (; tiles > 0; --tiles) {
    // The last two tiles share what is left, because a narrow tile is inefficient.
    const int64_t count = tiles == 2 ? divide_up(tokens, 2) : lesser(tokens, kIntegerTileTokens);
    with_constant<kIntegerTileTokens>(count, [&](auto kTokens) {
      for (int64_t row = 0; row < kPanelRows; row += kRows) {
        multiply_tile<Arithmetic, kTileVectors, kTokens>(codes, operands, row, prefetcher);
      }
    });
    tokens -= count;
    operands.input += count * kChunkBlocks;
    operands.sums += count * kPanelRows;
  }
}

/// Calls `work(codes, operands, upcoming)` for each chunk, with its scales expanded.
template <class Block, class Work>
void for_each_chunk(const PanelProduct& product, float scale_factor, const Work& work) {
  const PanelFormat& format = *product.format;
  const auto* input = reinterpret_cast<const Block*>(product.input.data);
  __builtin_memset(product.sums, 0, product.tokens * kPanelRows * sizeof(float));
  ChunkScales scales;
  for (int64_t index = 0; index < format.chunks; ++index) {
    const ChunkShape& shape = format.shape_of(index);
    const std::byte* chunk = product.panel + index * format.full_chunk.bytes;
    expand_scales(format.layout, shape, chunk, scale_factor, scales);
    const int64_t token = index * product.input.capacity + product.input.first_token;
    const TileOperands<Block> operands{&scales, shape.blocks, format.layout.zero,
                                       input + token * kChunkBlocks, product.sums};
    work(chunk + shape.codes_at, operands, chunk + kChunksAhead * format.full_chunk.bytes,
         shape.bytes);
  }
}

template <int kBits, int kParts, bool kOffsets>
void multiply_bytes(const PanelProduct& product) {
  // Only the headroom of the sums depends on the width, so widths share their unpacked tiles.
  constexpr int kNarrow = kParts == 1 ? 5 : 6;
  using Arithmetic = ByteArithmetic<kBits <= kNarrow ? kNarrow : 8, kParts, kOffsets>;
  ChunkBytes scratch;
  for_each_chunk<ByteBlock>(
      product, 1,
      [&](const std::byte* codes, auto operands, const std::byte* upcoming, int64_t bytes) {
        if (product.tokens == 1) {
          multiply_one<Arithmetic>(PackedCodes<kBits>{codes}, operands, upcoming, bytes);
        } else {
          multiply_many<Arithmetic>(unpack_bytes(kBits, codes, operands.blocks, scratch), operands,
                                    product.tokens, upcoming, bytes);
        }
      });
}

template <int kBits>
void multiply_bytes(const PanelProduct& product) {
  const Layout& layout = product.format->layout;
  if constexpr (kBits < 8) {
    if (has_half_blocks(layout)) {
      return layout.has_offset ? multiply_bytes<kBits, 2, true>(product)
                               : multiply_bytes<kBits, 2, false>(product);
    }
  }
  return layout.has_offset ? multiply_bytes<kBits, 1, true>(product)
                           : multiply_bytes<kBits, 1, false>(product);
}

void multiply_words(const PanelProduct& product) {
  const WordTable table(product.format->word_codebook);
  alignas(64) std::byte scratch[kChunkColumns * kPanelRows * sizeof(int16_t)];
  for_each_chunk<WordBlock>(
      product, product.format->word_step,
      [&](const std::byte* codes, auto operands, const std::byte* upcoming, int64_t bytes) {
        const CodebookWords words{codes, table};
        if (product.tokens == 1) {
          multiply_one<WordArithmetic>(words, operands, upcoming, bytes);
        } else {
          unpack<WordArithmetic::kSteps>(words, operands.blocks, scratch);
          multiply_many<WordArithmetic>(UnpackedWords{scratch}, operands, product.tokens, upcoming,
                                        bytes);
        }
      });
}

}  // namespace

void multiply_integers(const PanelProduct& product) {
  if (product.input.form == InputForm::words) return multiply_words(product);
  switch (product.format->layout.bits) {
    case 2: return multiply_bytes<2>(product);
    case 3: return multiply_bytes<3>(product);
    case 4: return multiply_bytes<4>(product);
    case 5: return multiply_bytes<5>(product);
    case 6: return multiply_bytes<6>(product);
    default: return multiply_bytes<8>(product);
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
