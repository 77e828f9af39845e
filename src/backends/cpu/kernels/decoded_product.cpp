// A panel's exact values times unquantized activations, a slab of columns at a time.

#include "backends/cpu/kernels/codes.h"
#include "backends/cpu/kernels/fp8_codes.h"
#include "backends/cpu/kernels/scales.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

constexpr int64_t kSlabBlocks = kSlabColumns / kBlockColumns;

/// The product of the slab that starts at `column` of `columns`, still without its weights.
FloatProduct slab_product(const PanelProduct& product, int64_t column, int64_t columns) {
  const int64_t token = column / kSlabColumns * product.input.capacity + product.input.first_token;
  return {.weight_stride = kPanelRows,
          .rows = kPanelRows,
          .columns = lesser(kSlabColumns, columns - column),
          .input = reinterpret_cast<const float*>(product.input.data) + token * kSlabColumns,
          .input_stride = kSlabColumns,
          .tokens = product.tokens,
          .sums = product.sums,
          .sums_stride = kPanelRows,
          .from_zero = column == 0,
          .has_long_input = true};
}

/// multiply_dense() for one token, which reads the panel in order with all its sums in registers.
template <DType kType>
void multiply_dense_vector(const PanelProduct& product) {
  constexpr int kVectors = kPanelRows / kLanes;
  constexpr int64_t kColumnBytes = kPanelRows * size_of(kType);
  constexpr int64_t kAhead = 1536;
  const int64_t columns = product.format->columns;
  const std::byte* weights = product.panel;
  Floats sums[kVectors] = {};
  for (int64_t first = 0; first < columns; first += kSlabColumns) {
    const FloatProduct slab = slab_product(product, first, columns);
    for (int64_t column = 0; column < slab.columns; ++column, weights += kColumnBytes) {
      __builtin_prefetch(weights + kAhead);
      __builtin_prefetch(weights + kAhead + 64);
      const Floats x = broadcast(slab.input[column]);
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] = multiply_add(load_as(kType, weights + v * kLanes * size_of(kType)), x, sums[v]);
    }
  }
  BITLENS_UNROLL
  for (int v = 0; v < kVectors; ++v) store(sums[v], product.sums + v * kLanes);
}

void multiply_dense(const PanelProduct& product) {
  const DType dtype = product.format->layout.dtype;
  const bool in_pairs = product.input.form == InputForm::pairs;
  if (product.tokens == 1 && !in_pairs && dtype == DType::f16)
    return multiply_dense_vector<DType::f16>(product);
  if (product.tokens == 1 && !in_pairs && dtype == DType::bf16)
    return multiply_dense_vector<DType::bf16>(product);
  const int64_t width = in_pairs ? 2 : 1;
  const int64_t columns = product.format->columns / width;
  const int64_t column_bytes = width * kPanelRows * size_of(dtype);
  for (int64_t column = 0; column < columns; column += kSlabColumns) {
    FloatProduct slab = slab_product(product, column, columns);
    slab.in_pairs = in_pairs;
    slab.weights = product.panel + column * column_bytes;
    slab.dtype = dtype;
    slab.upcoming = after(slab.weights, slab.columns * column_bytes);
    multiply_floats(slab);
  }
}

/// Writes a block's values, `[column][row]`, with the same roundings as decode_fields().
template <Layout::Kind kKind>
void decode_block(const PanelFormat& format, PackedCodes<8> codes, const ChunkScales& scales,
                  int64_t block, float* __restrict values) {
  const int zero = format.layout.zero;
  const bool has_offset = adds_offsets(format.layout);
  const int parts = has_half_blocks(format.layout) ? 2 : 1;
  for (int quad = 0; quad < kBlockQuads; ++quad) {
    const int64_t group = block * parts + quad * parts / kBlockQuads;
    for (int64_t row = 0; row < kPanelRows; row += kLanes) {
      const auto scale = load<Floats>(&scales.scales[group][row]);
      const Floats offset = has_offset ? load<Floats>(&scales.offsets[group][row]) : Floats{};
      const auto four_codes =
          load<Words>(codes.words + (block * kBlockQuads + quad) * kWordRowBytes + 4 * row);
      Floats small_floats[4];
      if constexpr (kKind == Layout::Kind::e4m3) widen_fp8(four_codes, small_floats);
      BITLENS_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Words code = four_codes >> (8 * i);
        Floats level = to_floats(as<Ints>(code & 255) - zero);
        if constexpr (kKind == Layout::Kind::codebook)
          level = look_up_floats(format.codebook, code);
        if constexpr (kKind == Layout::Kind::e4m3) level = small_floats[i];
        store(scale * level + offset, values + (4 * quad + i) * kPanelRows + row);
      }
    }
  }
}

/// Calls `work(column, values, upcoming)` for each slab of a quantized panel's chunks from
/// `first_chunk` to `end_chunk`. `values` is `[column][row]`.
template <class Work>
void for_each_decoded_slab(const PanelFormat& format, const std::byte* panel, int64_t first_chunk,
                           int64_t end_chunk, const Work& work) {
  const Layout& layout = format.layout;
  const bool is_codebook = layout.kind == Layout::Kind::codebook;
  auto decode =
      is_codebook ? decode_block<Layout::Kind::codebook> : decode_block<Layout::Kind::integer>;
  if (layout.kind == Layout::Kind::e4m3) decode = decode_block<Layout::Kind::e4m3>;
  constexpr uint8_t kSameCodes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  ChunkScales scales;
  ChunkBytes scratch;
  alignas(64) float values[kSlabColumns][kPanelRows];
  for (int64_t index = first_chunk; index < end_chunk; ++index) {
    const ChunkShape& shape = format.shape_of(index);
    const std::byte* chunk = panel + index * format.full_chunk.bytes;
    expand_scales(layout, shape, chunk, layout.kind == Layout::Kind::e4m3 ? kFp8Factor : 1, scales);
    Prefetcher idle({}, 1);  // The products take far longer, and do the fetching.
    const PackedCodes<8> codes =
        is_codebook
            ? unpack_entries(layout, shape, chunk, kSameCodes, scratch, idle)
            : unpack_bytes(layout.bits, chunk + shape.codes_at, shape.blocks, scratch, idle);

    for (int64_t first = 0; first < shape.blocks; first += kSlabBlocks) {
      for (int64_t block = first; block < lesser(shape.blocks, first + kSlabBlocks); ++block) {
        decode(format, codes, scales, block, values[(block - first) * kBlockColumns]);
      }
      const int64_t share = format.full_chunk.bytes / (kChunkBlocks / kSlabBlocks);
      work(index * kChunkColumns + first * kBlockColumns, values[0],
           after(chunk + first / kSlabBlocks * share, share));
    }
  }
}

void multiply_quantized(const PanelProduct& product) {
  const PanelFormat& format = *product.format;
  for_each_decoded_slab(format, product.panel, 0, format.chunks,
                        [&](int64_t column, const float* values, const Upcoming& upcoming) {
                          FloatProduct slab = slab_product(product, column, format.columns);
                          slab.weights = reinterpret_cast<const std::byte*>(values);
                          slab.upcoming = upcoming;
                          multiply_floats(slab);
                        });
}

/// multiply_quantized() for one token of FP8, with its weights and sums in registers.
void multiply_fp8_vector(const PanelProduct& product) {
  constexpr int kVectors = lesser(8, kPanelRows / kLanes);
  const PanelFormat& format = *product.format;
  __builtin_memset(product.sums, 0, kPanelRows * sizeof(float));
  ChunkScales scales;
  for (int64_t index = 0; index < format.chunks; ++index) {
    const ChunkShape& shape = format.shape_of(index);
    const std::byte* chunk = product.panel + index * format.full_chunk.bytes;
    const int64_t quads = shape.blocks * kBlockQuads;
    Prefetcher prefetcher(after(chunk, shape.bytes), quads);
    expand_scales(format.layout, shape, chunk, kFp8Factor, scales);
    for (int64_t first = 0; first < kPanelRows; first += kVectors * kLanes) {
      Floats sums[kVectors];
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v] = load<Floats>(product.sums + first + v * kLanes);
      for (int64_t quad = 0; quad < quads; ++quad) {
        prefetcher.step();
        const int64_t column = index * kChunkColumns + 4 * quad;
        const float* input =
            slab_product(product, column, format.columns).input + column % kSlabColumns;
        BITLENS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const int64_t row = first + v * kLanes;
          const auto scale = load<Floats>(&scales.scales[quad / kBlockQuads][row]);
          Floats levels[4];
          widen_fp8(load<Words>(chunk + shape.codes_at + quad * kWordRowBytes + 4 * row), levels);
          BITLENS_UNROLL
          for (int i = 0; i < 4; ++i)
            sums[v] = multiply_add(scale * levels[i], broadcast(input[i]), sums[v]);
        }
      }
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v) store(sums[v], product.sums + first + v * kLanes);
    }
  }
}

}  // namespace

void decode_chunk(const PanelFormat& format, const std::byte* panel, int64_t chunk, float* values) {
  for_each_decoded_slab(format, panel, chunk, chunk + 1,
                        [&](int64_t column, const float* slab, const Upcoming& /*upcoming*/) {
                          __builtin_memcpy(values + column % kChunkColumns * kPanelRows, slab,
                                           lesser(kSlabColumns, format.columns - column) *
                                               kPanelRows * sizeof(float));
                        });
}

void multiply_decoded(const PanelProduct& product) {
  if (product.format->layout.kind == Layout::Kind::dense) return multiply_dense(product);
  if (product.format->layout.kind == Layout::Kind::e4m3 && product.tokens == 1)
    return multiply_fp8_vector(product);
  multiply_quantized(product);
}

}  // namespace bitlens::cpu::BITLENS_ISA
