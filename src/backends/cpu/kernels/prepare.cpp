// Puts one token's activations into the form that a product reads.

#include "backends/cpu/kernels/row_access.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

constexpr int64_t kBlockVectors = kBlockColumns / kLanes;
constexpr float kSmallestRange = 1e-30F;  // Its inverse must be finite.

using BlockValues = Floats[kBlockVectors];

/// Leaves the residual of the rounding in `values`.
[[gnu::always_inline]] inline void quantize(BlockValues& values, ByteBlock& block) {
  Floats range = broadcast(kSmallestRange);
  BITLENS_UNROLL
  for (const Floats& vector : values) {
    range = maximum(range, magnitude(vector));
    // Bounding the sums of pairs too costs a third of a bit, and saves every product from
    // saturating or from the slower ways around that.
    if (kSumsPairs) range = maximum(range, magnitude(vector + permute<partner_lane<1>>(vector)));
  }
  range = largest_of_lanes(range);
  const Floats inverse = 127 / range;
  const Floats scale = range * (1.0F / 127);

  Floats half_sums[2] = {};
  BITLENS_UNROLL
  for (int64_t i = 0; i < kBlockVectors; ++i) {
    const Floats shifted = multiply_add(values[i], inverse, broadcast(kRoundingShift));
    store_bytes(as<Words>(shifted), block.codes + i * kLanes);
    const Floats codes = shifted - kRoundingShift;
    half_sums[2 * i / kBlockVectors] += codes;
    values[i] = multiply_add(codes, -scale, values[i]);
  }
  const Floats first = sum_of_lanes(half_sums[0]);
  const Floats second = sum_of_lanes(half_sums[1]);
  block.scale = scale[0];
  block.sum = (first[0] + second[0]) * scale[0];
  block.half_sums[0] = first[0] * scale[0];
  block.half_sums[1] = second[0] * scale[0];
}

constexpr int word_order(int lane) { return (lane & ~3) | (lane & 1) << 1 | (lane & 2) >> 1; }

void quantize(const BlockValues& values, WordBlock& block) {
  constexpr float kLargestCode = 2047;  // 32 · 2047 · 32767 just fits an int32.
  Floats range = broadcast(kSmallestRange);
  Floats poison{};  // Zero, unless a value is not finite: integer codes would hide that.
  BITLENS_UNROLL
  for (const Floats& vector : values) {
    range = maximum(range, magnitude(vector));
    poison += vector * 0;
  }
  range = largest_of_lanes(range);
  const Floats inverse = kLargestCode / range;
  BITLENS_UNROLL
  for (int64_t i = 0; i < kBlockVectors; ++i) {
    const Floats shifted = multiply_add(values[i], inverse, broadcast(kRoundingShift));
    store_halves(as<Words>(permute<word_order>(shifted)),
                 reinterpret_cast<std::byte*>(block.codes + i * kLanes));
  }
  block.scale = range[0] * (1 / kLargestCode) + sum_of_lanes(poison)[0];
}

template <class Block>
void quantize_row(Row input, const PreparedInput& to) {
  const int64_t chunk_stride = to.capacity * kChunkBlocks;
  Block* blocks = reinterpret_cast<Block*>(to.data) + to.first_token * kChunkBlocks;
  for (int64_t block = 0; block < input.size / kBlockColumns; ++block) {
    BlockValues values;
    BITLENS_UNROLL
    for (int64_t i = 0; i < kBlockVectors; ++i) {
      values[i] = read(input, block * kBlockColumns + i * kLanes);
    }
    Block* place = blocks + block / kChunkBlocks * chunk_stride + block % kChunkBlocks;
    for (int64_t pass = 0; pass < to.passes; ++pass) quantize(values, place[pass * kChunkBlocks]);
  }
}

/// A slab's row takes the same bytes whatever its type.
template <DType kType>
void convert_row(Row input, const PreparedInput& to) {
  constexpr int64_t kRowBytes = kSlabColumns * sizeof(float);
  const int64_t slab_bytes = to.capacity * kRowBytes;
  std::byte* slabs = to.data + to.first_token * kRowBytes;
  for (int64_t i = 0; i < input.size; i += kLanes) {
    const int64_t at = i * size_of(kType);
    store_as(kType, read(input, i), slabs + at / kRowBytes * slab_bytes + at % kRowBytes);
  }
}

}  // namespace

void prepare(Row input, const PreparedInput& to) {
  switch (to.form) {
    case InputForm::floats: return convert_row<DType::f32>(input, to);
    case InputForm::pairs: return convert_row<DType::bf16>(input, to);
    case InputForm::bytes: return quantize_row<ByteBlock>(input, to);
    case InputForm::words: return quantize_row<WordBlock>(input, to);
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
