#include "backends/cpu/attender.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kv_pages.h"

namespace bitlens::cpu {
namespace {

/// Some tokens of some query heads that share a KV head. A query is one token of one head.
struct QueryTile {
  const Attention& attention;
  const Kernels& kernels;
  int64_t kv_head;
  int64_t first_head;
  int64_t heads;
  int64_t first_token;
  int64_t tokens;
  float* vectors;  ///< `[query][value stride]`: the queries, and later their outputs.
  /// `[query][weight_stride]`: a score or probability for each key, from first_key.
  float* weights;
  int64_t weight_stride;
  int64_t first_key;  ///< The start of the first page that any of the queries sees.
  Scratch& spare;

  int64_t queries() const { return tokens * heads; }
  int64_t token(int64_t query) const { return first_token + query / heads; }
  int64_t head(int64_t query) const { return first_head + query % heads; }
  float* weights_of(int64_t query) const { return weights + query * weight_stride; }

  /// The keys that a query sees, counted from first_key.
  int64_t first_visible(int64_t query) const {
    return attention.first_key_of(token(query)) - first_key;
  }
  int64_t visible(int64_t query) const {
    const int64_t last_key = attention.last_keys != nullptr
                                 ? static_cast<int64_t>(attention.last_keys[token(query)])
                                 : attention.first_position + token(query);
    return last_key + 1 - first_key;
  }

  /// A query's part of a `[tokens, heads · width]` tensor.
  Row part_of(const Tensor& tensor, int64_t query) const {
    const int64_t width = tensor.columns / attention.heads();
    return {tensor.at(token(query), head(query) * width), tensor.dtype, width};
  }

  /// A query's row of an f32 `[heads · tokens, keys]` tensor.
  float* row_in(const Tensor& tensor, int64_t query) const {
    return reinterpret_cast<float*>(tensor.at(head(query) * attention.queries.rows + token(query)));
  }
};

int64_t start_of_page(int64_t key) { return key / kPagePositions * kPagePositions; }

/// Masks the scores of the keys before a query's window, and of padding.
void mask_scores(const QueryTile& tile, int64_t query) {
  float* scores = tile.weights_of(query);
  std::fill_n(scores, tile.first_visible(query), -INFINITY);
  if (tile.attention.key_mask == nullptr) return;
  for (int64_t key = 0; key < tile.visible(query); ++key) {
    if (tile.attention.key_mask[tile.first_key + key] == 0) scores[key] = -INFINITY;
  }
}

void scale_scores(const QueryTile& tile, int64_t query) {
  tile.kernels.scale(row_of(tile.weights_of(query), tile.visible(query)), tile.attention.scale,
                     tile.attention.cap);
}

/// Gives zeros if every key is masked.
void softmax_or_zeros(const Kernels& kernels, std::span<float> scores, float scale) {
  if (std::ranges::all_of(scores, [](float score) { return score == -INFINITY; })) {
    std::ranges::fill(scores, 0.0F);
  } else {
    kernels.softmax(scores.data(), std::ssize(scores), scale);
  }
}

/// The softmax of the keys from `first_key` on. A key's place decides the order of the sum, so real
/// keys are moved to where they would be without padding, and the padding goes last.
void softmax_of_keys(const Kernels& kernels, std::span<float> scores, float scale,
                     const float* key_mask, int64_t first_key, Scratch& scratch) {
  if (key_mask == nullptr) return softmax_or_zeros(kernels, scores, scale);
  const auto for_each_sorted_key = [&](const auto& visit) {
    for (const bool is_real : {true, false}) {
      for (size_t key = 0; key < scores.size(); ++key) {
        if ((key_mask[first_key + key] != 0) == is_real) visit(scores[key]);
      }
    }
  };
  const int64_t earlier = first_key - std::count(key_mask, key_mask + first_key, 0.0F);
  const size_t lead = earlier % kPagePositions;
  const std::span sorted(scratch.take<float>(lead + scores.size()), lead + scores.size());
  float* next = std::fill_n(sorted.data(), lead, -INFINITY);
  for_each_sorted_key([&](float score) { *next++ = score; });
  softmax_or_zeros(kernels, sorted, scale);
  next = sorted.data() + lead;
  for_each_sorted_key([&](float& score) { score = *next++; });
}

/// The softmax of scaled scores beside a sink: their own softmax, less the sink's share.
void softmax_with_sink(const Kernels& kernels, std::span<float> scores, float sink,
                       const float* key_mask, int64_t first_key, Scratch& scratch) {
  const auto best = std::ranges::max_element(scores);
  const float largest = *best;
  softmax_of_keys(kernels, scores, 1, key_mask, first_key, scratch);
  if (largest == -INFINITY) return;
  // The best key's share is e^largest over the sum of all the keys' powers.
  kernels.scale(row_of(scores.data(), std::ssize(scores)),
                1 / (1 + *best * std::exp(sink - largest)), 0);
}

/// Fills `weights` with unscaled scores, up to the last key that any of the queries sees.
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
      tile.kernels.copy({page + first * kPagePositions * size_of(cache.dtype), cache.dtype,
                         count * kPagePositions},
                        row_of(latents, count * kPagePositions));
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

/// Writes the output: the sum of `keys` values from first_key on, by `weights`.
void sum_values(const QueryTile& tile, int64_t keys) {
  if (tile.attention.cache.latent_width > 0) return sum_latents(tile, keys);
  const KvStore& cache = tile.attention.cache;
  const KvPages pages(cache);
  const int64_t stride = pages.value_stride();
  const int64_t element = size_of(cache.dtype);
  for (int64_t key = 0; key < keys; key += kPagePositions) {
    const std::byte* page = pages.values((tile.first_key + key) / kPagePositions, tile.kv_head);
    const bool is_last = key + kPagePositions >= keys;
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

}  // namespace

Attender::Attender(Workers& workers) : workers_(workers), threads_(workers.pool.size()) {}

template <class Work>
void Attender::for_each_tile(const Attention& attention, const Work& work) {
  const int64_t tokens = attention.queries.rows;
  const int64_t group = attention.heads() / attention.cache.heads;
  // An odd number of cache lines, or the queries' rows would fight over one cache set.
  const int64_t weight_stride =
      round_up(attention.keys() - start_of_page(attention.first_key_of(0)), kPagePositions) + 16;

  // As many queries as keep their weights in the L2 cache, in whole microkernel tiles.
  constexpr int64_t kWeightBudget = 128 * 1024;
  const int64_t queries = std::clamp<int64_t>(kWeightBudget / weight_stride / 12 * 12, 12, 48);
  const int64_t tile_tokens = std::clamp<int64_t>(queries / group, 1, tokens);
  const int64_t token_tiles = divide_up(tokens, tile_tokens);

  // A group's heads are split only if threads would otherwise stand idle.
  const int64_t splits = divide_up(workers_.pool.size(), token_tiles * attention.cache.heads);
  const int64_t tile_heads = divide_up(group, splits);
  const int64_t head_tiles = divide_up(group, tile_heads);

  workers_.pool.run(
      attention.cache.heads * head_tiles * token_tiles, [&](int64_t task, int thread) {
        const int64_t first_token = task % token_tiles * tile_tokens;
        const int64_t head_in_group = task / token_tiles % head_tiles * tile_heads;
        const int64_t kv_head = task / token_tiles / head_tiles;
        const int64_t most = tile_tokens * tile_heads;
        ThreadState& own = threads_[thread];
        work(QueryTile{
            .attention = attention,
            .kernels = workers_.kernels,
            .kv_head = kv_head,
            .first_head = kv_head * group + head_in_group,
            .heads = std::min(tile_heads, group - head_in_group),
            .first_token = first_token,
            .tokens = std::min(tile_tokens, tokens - first_token),
            .vectors = own.vectors.take<float>(most * KvPages(attention.cache).value_stride()),
            .weights = own.weights.take<float>(most * weight_stride),
            .weight_stride = weight_stride,
            .first_key = start_of_page(attention.first_key_of(first_token)),
            .spare = own.spare});
      });
}

void Attender::attend(const Attention& attention) {
  for_each_tile(attention, [&](const QueryTile& tile) {
    compute_scores(tile);
    const int64_t keys = tile.visible(tile.queries() - 1);
    for (int64_t query = 0; query < tile.queries(); ++query) {
      float* weights = tile.weights_of(query);
      const std::span scores(weights, tile.visible(query));
      const bool scales_first = attention.cap > 0 || attention.sinks != nullptr;
      if (scales_first) scale_scores(tile, query);
      mask_scores(tile, query);
      if (attention.sinks != nullptr) {
        softmax_with_sink(tile.kernels, scores, attention.sinks[tile.head(query)],
                          attention.key_mask, tile.first_key, tile.spare);
      } else {
        softmax_of_keys(tile.kernels, scores, scales_first ? 1 : attention.scale,
                        attention.key_mask, tile.first_key, tile.spare);
      }
      std::fill(weights + tile.visible(query), weights + keys, 0.0F);
    }
    sum_values(tile, keys);
  });
}

void Attender::score_keys(const Attention& attention, const Tensor& scores) {
  for_each_tile(attention, [&](const QueryTile& tile) {
    compute_scores(tile);
    for (int64_t query = 0; query < tile.queries(); ++query) {
      scale_scores(tile, query);
      mask_scores(tile, query);
      float* row = tile.row_in(scores, query);
      std::fill_n(row, attention.keys(), -INFINITY);
      std::copy_n(tile.weights_of(query), tile.visible(query), row + tile.first_key);
    }
  });
}

void Attender::softmax(const Attention& attention, const Tensor& scores) {
  workers_.for_each_row(scores.rows, scores.columns, [&](int64_t row, int thread) {
    const std::span own(floats_at(scores, row), scores.columns);
    Scratch& spare = threads_[thread].spare;
    if (attention.sinks == nullptr)
      return softmax_of_keys(workers_.kernels, own, 1, attention.key_mask, 0, spare);
    softmax_with_sink(workers_.kernels, own, attention.sinks[row / attention.queries.rows],
                      attention.key_mask, 0, spare);
  });
}

void Attender::mix_values(const Attention& attention, const Tensor& pattern) {
  // An edited pattern need not be causal, so every tile takes every key that the step has.
  const int64_t first_key = attention.first_key_of(0);
  for_each_tile(attention, [&](QueryTile tile) {
    tile.first_key = start_of_page(first_key);
    const int64_t skipped = first_key - tile.first_key;
    for (int64_t query = 0; query < tile.queries(); ++query) {
      std::fill_n(tile.weights_of(query), skipped, 0.0F);
      std::copy_n(tile.row_in(pattern, query) + first_key, attention.keys() - first_key,
                  tile.weights_of(query) + skipped);
    }
    sum_values(tile, attention.keys() - tile.first_key);
  });
}

}  // namespace bitlens::cpu
