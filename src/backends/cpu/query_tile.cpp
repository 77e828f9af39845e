#include "backends/cpu/query_tile.h"

#include "backends/cpu/kv_pages.h"

namespace bitlens::cpu {
namespace {

/// sum_values() where the values are the start of the keys, `[element][position]`. Those take the
/// place of the product's input, and the weights that of its matrix, so a vector lane is a query.
void sum_latents(const QueryTile& tile, int64_t keys) {
  const KvStore& cache = tile.attention.cache;
  const KvPages pages(cache);
  const int64_t width = cache.latent_width;
  const int64_t lanes = round_up(tile.queries(), 16);
  float* sums =
      tile.spare.take<float>((width + kPagePositions) * lanes + kPanelRows * kPagePositions);
  float* weights = sums + width * lanes;  // [position][lanes]
  float* latents = weights + kPagePositions * lanes;
  std::fill_n(weights, kPagePositions * lanes, 0.0F);
  for (int64_t key = 0; key < keys; key += kPagePositions) {
    const int64_t positions = std::min(kPagePositions, keys - key);
    for (int64_t query = 0; query < tile.queries(); ++query) {
      for (int64_t i = 0; i < positions; ++i)
        weights[i * lanes + query] = tile.weights_of(query)[key + i];
    }
    std::byte* page = pages.keys((tile.first_key + key) / kPagePositions, tile.kv_head);
    for (int64_t first = 0; first < width; first += kPanelRows) {
      const int64_t count = std::min(kPanelRows, width - first);
      pages.widen_keys(page, first, count, latents, tile.kernels);
      for (int64_t lane = 0; lane < lanes; lane += kPanelRows) {
        tile.kernels.multiply_floats({.weights = reinterpret_cast<const std::byte*>(weights + lane),
                                      .weight_stride = lanes,
                                      .rows = std::min(kPanelRows, lanes - lane),
                                      .columns = positions,
                                      .input = latents,
                                      .input_stride = kPagePositions,
                                      .tokens = count,
                                      .sums = sums + first * lanes + lane,
                                      .sums_stride = lanes,
                                      .from_zero = key == 0});
      }
    }
  }
  for (int64_t query = 0; query < tile.queries(); ++query) {
    for (int64_t i = 0; i < width; ++i) tile.vectors[i] = sums[i * lanes + query];
    tile.kernels.copy(row_of(tile.vectors, width), tile.part_of(tile.attention.output, query));
  }
}

}  // namespace

void compute_scores(const QueryTile& tile) {
  const KvStore& cache = tile.attention.cache;
  const KvPages pages(cache);
  for (int64_t query = 0; query < tile.queries(); ++query) {
    tile.kernels.copy(tile.part_of(tile.attention.queries, query),
                      row_of(tile.vectors + query * pages.value_stride(), cache.head_width));
  }
  const int64_t keys = tile.visible(tile.queries() - 1);
  const int64_t first_page = tile.first_key / kPagePositions;
  const int64_t element_bytes = kPagePositions * size_of(cache.dtype);
  for (int64_t key = 0; key < keys; key += kPagePositions) {
    const std::byte* page = pages.keys(first_page + key / kPagePositions, tile.kv_head);
    const bool is_last = key + kPagePositions >= keys;
    const std::byte* next =
        is_last ? pages.values(first_page, tile.kv_head) : page + pages.page_bytes();
    if (cache.is_quantized) {
      tile.kernels.multiply_keys({.groups = page,
                                  .width = cache.head_width,
                                  .input = tile.vectors,
                                  .input_stride = pages.value_stride(),
                                  .tokens = tile.queries(),
                                  .sums = tile.weights + key,
                                  .sums_stride = tile.weight_stride,
                                  .upcoming = {next, pages.key_bytes()}});
      continue;
    }
    for (int64_t first = 0; first < cache.head_width; first += kSlabColumns) {
      const int64_t count = std::min(kSlabColumns, cache.head_width - first);
      tile.kernels.multiply_floats(
          {.weights = page + first * element_bytes,
           .dtype = cache.dtype,
           .weight_stride = kPagePositions,
           .rows = kPagePositions,
           .columns = count,
           .input = tile.vectors + first,
           .input_stride = pages.value_stride(),
           .tokens = tile.queries(),
           .sums = tile.weights + key,
           .sums_stride = tile.weight_stride,
           .from_zero = first == 0,
           .upcoming = {next + first * element_bytes, count * element_bytes}});
    }
  }
}

void sum_values(const QueryTile& tile, int64_t keys) {
  if (tile.attention.cache.latent_width > 0) return sum_latents(tile, keys);
  const KvStore& cache = tile.attention.cache;
  const KvPages pages(cache);
  const int64_t stride = pages.value_stride();
  const int64_t element = size_of(cache.dtype);
  for (int64_t key = 0; key < keys; key += kPagePositions) {
    const std::byte* page = pages.values((tile.first_key + key) / kPagePositions, tile.kv_head);
    const bool is_last = key + kPagePositions >= keys;
    if (cache.is_quantized) {
      tile.kernels.multiply_values(
          {.groups = page,
           .width = stride,
           .positions = std::min(kPagePositions, keys - key),
           .input = tile.weights + key,
           .input_stride = tile.weight_stride,
           .tokens = tile.queries(),
           .sums = tile.vectors,
           .sums_stride = stride,
           .from_zero = key == 0,
           .upcoming = {page + pages.page_bytes(), is_last ? 0 : pages.value_bytes()}});
      continue;
    }
    for (int64_t first = 0; first < stride; first += kPanelRows) {
      const int64_t count = std::min(kPanelRows, stride - first);
      tile.kernels.multiply_floats(
          {.weights = page + first * element,
           .dtype = cache.dtype,
           .weight_stride = stride,
           .rows = count,
           .columns = std::min(kPagePositions, keys - key),
           .input = tile.weights + key,
           .input_stride = tile.weight_stride,
           .tokens = tile.queries(),
           .sums = tile.vectors + first,
           .sums_stride = stride,
           .from_zero = key == 0,
           .upcoming = {page + pages.page_bytes() + first * kPagePositions * element,
                        is_last ? 0 : count * kPagePositions * element}});
    }
  }
  for (int64_t query = 0; query < tile.queries(); ++query) {
    tile.kernels.copy(row_of(tile.vectors + query * stride, cache.head_width),
                      tile.part_of(tile.attention.output, query));
  }
}

}  // namespace bitlens::cpu
