// The f32 microkernel, which serves exact math, unquantized weights and attention. Each sum is one
// chain of multiply-adds in the order of the columns, whatever the tile's shape.

#include "backends/cpu/kernels/prefetcher.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

constexpr int64_t kColumnsPerPrefetch = 16;

template <DType kType, int kVectors, int kTokens>
[[gnu::noinline]] void multiply_float_tile(const FloatProduct& product, int64_t row, int64_t token,
                                           Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  const int64_t columns = product.columns;
  const int64_t column_bytes = product.weight_stride * size_of(kType);
  const int64_t input_stride = product.input_stride;
  const int64_t sums_stride = product.sums_stride;
  const std::byte* weights = product.weights + row * size_of(kType);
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
        values[v] = load_as(kType, weights + v * kLanes * size_of(kType));
      BITLENS_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Floats x = broadcast(input[t * input_stride + column]);
        BITLENS_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[t][v] = multiply_add(values[v], x, sums[t][v]);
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

template <DType kType>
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
        multiply_float_tile<kType, kVectors, kTokens>(product, row, token, prefetcher);
      }
      for (; row < product.rows; row += kLanes) {
        multiply_float_tile<kType, 1, kTokens>(product, row, token, prefetcher);
      }
    });
    token += count;
  }
}

/// Half-precision weights are widened in registers for one tile, and once in advance for more.
template <DType kType>
void multiply_halves(const FloatProduct& product) {
  if (product.tokens <= kFloatTileTokens) return multiply_float_tiles<kType>(product);

  alignas(64) float widened[kSlabColumns][kPanelRows];
  const int64_t rows = product.rows;
  for (int64_t column = 0; column < product.columns; ++column) {
    const std::byte* halves = product.weights + column * product.weight_stride * size_of(kType);
    for (int64_t row = 0; row < rows; row += kLanes) {
      store(load_as(kType, halves + row * size_of(kType)), &widened[column][row]);
    }
  }
  FloatProduct wide = product;
  wide.weights = reinterpret_cast<const std::byte*>(widened);
  wide.weight_stride = kPanelRows;
  multiply_float_tiles<DType::f32>(wide);
}

}  // namespace

void multiply_floats(const FloatProduct& product) {
  switch (product.dtype) {
    case DType::f32: return multiply_float_tiles<DType::f32>(product);
    case DType::bf16: return multiply_halves<DType::bf16>(product);
    case DType::f16: return multiply_halves<DType::f16>(product);
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
