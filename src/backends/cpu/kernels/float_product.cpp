// The f32 microkernel, which serves exact math, unquantized weights and attention. Each sum is one
// chain of multiply-adds in the order of the columns, whatever the tile's shape.

#include "backends/cpu/kernels/prefetcher.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

constexpr int64_t kColumnsPerPrefetch = 16;

/// How a tile reads one column of weights, and multiplies by it.
template <DType kType>
struct Column {
  static constexpr int64_t kElementBytes = size_of(kType);
  static constexpr int64_t kWidth = 1;
  using Unpacked = Column<DType::f32>;

  static Floats read(const std::byte* from, int64_t /*stride*/) { return load_as(kType, from); }
  static Floats step(Floats sum, Floats w, Floats x) { return multiply_add(w, x, sum); }
};

/// Two bf16 columns, side by side in each lane.
struct UnpackedPair : Column<DType::f32> {
  static Floats step(Floats sum, Floats w, Floats x) { return dot_pairs(sum, w, x); }
};

/// Two bf16 columns as they are stored, one after the other.
struct ColumnPair : UnpackedPair {
  static constexpr int64_t kElementBytes = 2;
  static constexpr int64_t kWidth = 2;
  using Unpacked = UnpackedPair;

  static Floats read(const std::byte* from, int64_t stride) {
    return as<Floats>(load_halves(from) | load_halves(from + stride * kElementBytes) << 16);
  }
};

template <class Reader, int kVectors, int kTokens>
[[gnu::noinline]] void multiply_float_tile(const FloatProduct& product, int64_t row, int64_t token,
                                           Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  const int64_t columns = product.columns;
  const int64_t weight_stride = product.weight_stride;
  const int64_t column_bytes = Reader::kWidth * weight_stride * Reader::kElementBytes;
  const int64_t input_stride = product.input_stride;
  const int64_t sums_stride = product.sums_stride;
  const std::byte* weights = product.weights + row * Reader::kElementBytes;
  const float* input = product.input + token * input_stride;
  float* out = product.sums + token * sums_stride + row;

  Floats sums[kTokens][kVectors] = {};
  if (!product.from_zero) {
    const float* from = out;
    BITLENS_UNROLL
    for (int t = 0; t < kTokens; ++t, from += sums_stride) {
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[t][v] = load<Floats>(from + v * kLanes);
    }
  }
  for (int64_t column = 0; column < columns;) {
    prefetcher.step();
    if (kTokens > 2 && product.has_long_input) {
      BITLENS_UNROLL
      for (int t = 0; t < kTokens; ++t)
        __builtin_prefetch(input + (kTokens + t) * input_stride + column);
    }
    const int64_t stop = lesser(columns, column + kColumnsPerPrefetch);
    do {
      Floats values[kVectors];
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v)
        values[v] = Reader::read(weights + v * kLanes * Reader::kElementBytes, weight_stride);
      BITLENS_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Floats x = as<Floats>(Words{} + load<uint32_t>(input + t * input_stride + column));
        BITLENS_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[t][v] = Reader::step(sums[t][v], values[v], x);
      }
      weights += column_bytes;
    } while (++column < stop);
  }
  BITLENS_UNROLL
  for (int t = 0; t < kTokens; ++t, out += sums_stride) {
    BITLENS_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums[t][v], out + v * kLanes);
  }
  shared_prefetcher = prefetcher;
}

template <class Reader>
void multiply_float_tiles(const FloatProduct& product) {
  const int64_t tiles = divide_up(product.tokens, kFloatTileTokens);
  const int64_t steps = tiles * divide_up(product.columns, kColumnsPerPrefetch) *
                        divide_up(product.rows, (product.tokens <= 2 ? 4 : kTileVectors) * kLanes);
  Prefetcher prefetcher(product.upcoming, steps);
  for (int64_t token = 0; token < product.tokens;) {
    const int64_t count = next_tile_tokens(product.tokens - token, kFloatTileTokens);
    with_constant<kFloatTileTokens>(count, [&](auto kTokens) {
      constexpr int kVectors = kTokens <= 2 ? 4 : kTileVectors;  // Enough chains to hide latency.
      int64_t row = 0;
      for (; row + kVectors * kLanes <= product.rows; row += kVectors * kLanes) {
        multiply_float_tile<Reader, kVectors, kTokens>(product, row, token, prefetcher);
      }
      for (; row < product.rows; row += kLanes) {
        multiply_float_tile<Reader, 1, kTokens>(product, row, token, prefetcher);
      }
    });
    token += count;
  }
}

/// Half-precision weights are widened in registers for one tile, and once in advance for more.
template <class Reader>
void multiply_halves(const FloatProduct& product) {
  if (product.tokens <= kFloatTileTokens) return multiply_float_tiles<Reader>(product);

  alignas(64) float widened[kSlabColumns][kPanelRows];
  const int64_t rows = product.rows;
  const int64_t stride = product.weight_stride;
  for (int64_t column = 0; column < product.columns; ++column) {
    const std::byte* halves =
        product.weights + column * Reader::kWidth * stride * Reader::kElementBytes;
    for (int64_t row = 0; row < rows; row += kLanes) {
      store(Reader::read(halves + row * Reader::kElementBytes, stride), &widened[column][row]);
    }
  }
  FloatProduct wide = product;
  wide.weights = reinterpret_cast<const std::byte*>(widened);
  wide.weight_stride = kPanelRows;
  multiply_float_tiles<typename Reader::Unpacked>(wide);
}

}  // namespace

void multiply_floats(const FloatProduct& product) {
  if constexpr (kHasPairs) {
    if (product.in_pairs) return multiply_halves<ColumnPair>(product);
  }
  switch (product.dtype) {
    case DType::f32: return multiply_float_tiles<Column<DType::f32>>(product);
    case DType::bf16: return multiply_halves<Column<DType::bf16>>(product);
    case DType::f16: return multiply_halves<Column<DType::f16>>(product);
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
