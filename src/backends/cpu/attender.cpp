#include "backends/cpu/attender.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kv_pages.h"
#include "backends/cpu/query_tile.h"

namespace bitlens::cpu {
namespace {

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
