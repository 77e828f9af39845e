#pragma once

// A tile of attention's queries, and its two products with the pages of a cache.

#include "backends/cpu/workers.h"

namespace bitlens::cpu {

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

/// Fills `weights` with unscaled scores, up to the last key that any of the queries sees.
void compute_scores(const QueryTile& tile);

/// Writes the output: the sum of `keys` values from first_key on, by `weights`.
void sum_values(const QueryTile& tile, int64_t keys);

}  // namespace bitlens::cpu
