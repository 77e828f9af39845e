// A quantized cache's codes, and attention's products with them. A tile multiplies bare codes, and
// so does no more for a weight than widen it: a key's scale multiplies the sum over its group, and
// a value's scale multiplies its probability. No sum depends on the tile's shape.

#include "backends/cpu/kernels/prefetcher.h"
#include "backends/cpu/kernels/row_access.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

/// A group's codes as they are stored, or widened to floats, and its scale at each position.
template <class Code>
struct CodeGroup {
  const Code* codes;
  const std::byte* scales;
  int64_t first;  ///< Its first element of the head.
  int64_t count;

  Floats scales_at(int64_t position) const {
    return load_f16(scales + position * size_of(DType::f16));
  }
};

Floats read_codes(const std::byte* from) { return to_floats(load_signed_bytes(from)); }
Floats read_codes(const float* from) { return load<Floats>(from); }

/// A tile's vectors of rows: enough chains to hide latency, within `rows`.
constexpr int code_tile_vectors(int tokens, int64_t rows) {
  return static_cast<int>(lesser(tokens <= 2 ? 4 : kTileVectors, rows / kLanes));
}

template <int kTokens, int kVectors, class Code>
[[gnu::always_inline]] inline void add_code_columns(Floats (&sums)[kTokens][kVectors],
                                                    const Code* codes, int64_t stride,
                                                    int64_t columns, const float* input,
                                                    int64_t input_stride) {
  for (int64_t column = 0; column < columns; ++column, codes += stride) {
    Floats values[kVectors];
    BITLENS_UNROLL
    for (int v = 0; v < kVectors; ++v) values[v] = read_codes(codes + v * kLanes);
    BITLENS_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const Floats x = broadcast(input[t * input_stride + column]);
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[t][v] = multiply_add(values[v], x, sums[t][v]);
    }
  }
}

struct KeyTiles {
  template <int kTokens, class Code>
  [[gnu::noinline]] static void run(const CacheProduct& product, const CodeGroup<Code>& group,
                                    int64_t token, Prefetcher& prefetcher) {
    constexpr int kVectors = code_tile_vectors(kTokens, kPanelRows);
    const int64_t sums_stride = product.sums_stride;
    const float* input = product.input + token * product.input_stride + group.first;
    float* out = product.sums + token * sums_stride;
    const bool from_zero = group.first == 0;
    for (int64_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
      prefetcher.step();
      Floats sums[kTokens][kVectors] = {};
      add_code_columns(sums, group.codes + row, kPanelRows, group.count, input,
                       product.input_stride);
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats scales = group.scales_at(row + v * kLanes);
        BITLENS_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          float* place = out + t * sums_stride + row + v * kLanes;
          store(multiply_add(sums[t][v], scales, from_zero ? Floats{} : load<Floats>(place)),
                place);
        }
      }
    }
  }
};

struct ValueTiles {
  template <int kTokens, class Code>
  [[gnu::noinline]] static void run(const CacheProduct& product, const CodeGroup<Code>& group,
                                    int64_t token, Prefetcher& prefetcher) {
    alignas(64) float scaled[kTokens][kPanelRows];
    const int64_t input_stride = product.input_stride;
    const float* input = product.input + token * input_stride;
    for (int64_t position = 0; position < product.positions; position += kLanes) {
      const Floats scales = group.scales_at(position);
      BITLENS_UNROLL
      for (int t = 0; t < kTokens; ++t)
        store(load<Floats>(input + t * input_stride + position) * scales, &scaled[t][position]);
    }
    constexpr int kWhole = code_tile_vectors(kTokens, kKvGroup);
    constexpr int kHalf = code_tile_vectors(kTokens, kKvGroup / 2);
    if (kWhole == kHalf || group.count == kKvGroup)
      return add_rows<kWhole>(product, group, token, scaled, prefetcher);
    add_rows<kHalf>(product, group, token, scaled, prefetcher);
  }

  template <int kVectors, int kTokens, class Code>
  [[gnu::always_inline]] static void add_rows(const CacheProduct& product,
                                              const CodeGroup<Code>& group, int64_t token,
                                              const float (&scaled)[kTokens][kPanelRows],
                                              Prefetcher& prefetcher) {
    const int64_t sums_stride = product.sums_stride;
    for (int64_t row = 0; row < group.count; row += kVectors * kLanes) {
      prefetcher.step();
      float* out = product.sums + token * sums_stride + group.first + row;
      Floats sums[kTokens][kVectors] = {};
      if (!product.from_zero) {
        BITLENS_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          BITLENS_UNROLL
          for (int v = 0; v < kVectors; ++v)
            sums[t][v] = load<Floats>(out + t * sums_stride + v * kLanes);
        }
      }
      add_code_columns(sums, group.codes + row, group.count, product.positions, scaled[0],
                       kPanelRows);
      BITLENS_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        BITLENS_UNROLL
        for (int v = 0; v < kVectors; ++v) store(sums[t][v], out + t * sums_stride + v * kLanes);
      }
    }
  }
};

/// Codes are widened in registers for a few tiles, and once in advance for many. `rows` is how
/// many a whole group has.
template <class Tiles>
void multiply_groups(const CacheProduct& product, int64_t rows) {
  const int64_t row_tiles =
      rows / (code_tile_vectors(static_cast<int>(lesser(product.tokens, 3)), rows) * kLanes);
  Prefetcher prefetcher(product.upcoming, divide_up(product.width, kKvGroup) * row_tiles *
                                              divide_up(product.tokens, kFloatTileTokens));
  const bool widens_first = product.tokens >= 4 * kFloatTileTokens;
  alignas(64) float widened[kKvGroup * kPanelRows];
  const std::byte* scales = product.groups;
  for (int64_t first = 0; first < product.width; first += kKvGroup) {
    const CodeGroup<std::byte> group{scales + kGroupScaleBytes, scales, first,
                                     lesser(kKvGroup, product.width - first)};
    for (int64_t i = 0; widens_first && i < group.count * kPanelRows; i += kLanes)
      store(read_codes(group.codes + i), widened + i);
    for (int64_t token = 0; token < product.tokens;) {
      const int64_t count = next_tile_tokens(product.tokens - token, kFloatTileTokens);
      if (widens_first && count == kFloatTileTokens) {
        Tiles::template run<kFloatTileTokens>(
            product, CodeGroup<float>{widened, scales, first, group.count}, token, prefetcher);
      } else {
        with_constant<kFloatTileTokens>(count, [&](auto kTokens) {
          Tiles::template run<kTokens>(product, group, token, prefetcher);
        });
      }
      token += count;
    }
    scales = group.codes + group.count * kPanelRows;
  }
}

}  // namespace

void multiply_keys(const CacheProduct& product) { multiply_groups<KeyTiles>(product, kPanelRows); }

void multiply_values(const CacheProduct& product) {
  multiply_groups<ValueTiles>(product, kKvGroup);
}

uint16_t quantize_group(Row values, int8_t* codes) {
  Floats range{};
  Floats poison{};  // Zero, unless a value is not finite: integer codes would hide that.
  for (int64_t i = 0; i < kKvGroup; i += kLanes) {
    const Floats vector = read(values, i);
    range = maximum(range, magnitude(vector));
    poison += vector * 0;
  }
  const Floats least = largest_of_lanes(range) / 127 + sum_of_lanes(poison);

  // The scale is rounded up, so that no code overflows however few bits a small f16 has.
  std::byte halves[kVectorBytes / 2];
  store_f16(least, halves);
  if (load_f16(halves)[0] < least[0]) store_halves(load_halves(halves) + 1, halves);
  const Floats scale = load_f16(halves);
  const Floats divisor = scale[0] > 0 ? scale : broadcast(1);
  for (int64_t i = 0; i < kKvGroup; i += kLanes)
    store_bytes(as<Words>(read(values, i) / divisor + kRoundingShift), codes + i);
  return load<uint16_t>(halves);
}

void decode_group(const std::byte* group, int64_t count, float* values) {
  for (int64_t place = 0; place < kPanelRows; place += kLanes) {
    const Floats scale = load_f16(group + place * size_of(DType::f16));
    for (int64_t i = place; i < count * kPanelRows; i += kPanelRows)
      store(read_codes(group + kGroupScaleBytes + i) * scale, values + i);
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
