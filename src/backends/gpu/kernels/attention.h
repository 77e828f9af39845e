// The cache, and attention over it: tiled, or in the three steps that hooks need.

/// The index of a key's first element. The next is kPageSlots further on.
DEVICE Address key_index(Cache cache, int position, int head) {
  const int slot = position % cache.slots;
  const int half_page = cache.heads * cache.head_width * kPageSlots;
  return index_of(slot / kPageSlots, (cache.latent_width > 0 ? 1 : 2) * half_page,
                  head * cache.head_width * kPageSlots + slot % kPageSlots);
}

DEVICE Address value_index(Cache cache, int position, int head) {
  const int slot = position % cache.slots;
  const int half_page = cache.heads * cache.head_width * kPageSlots;
  return index_of(slot / kPageSlots, 2 * half_page,
                  half_page + (slot % kPageSlots * cache.heads + head) * cache.head_width);
}

DEVICE void append_to_cache(AppendJob job) {
  const Cache cache = job.cache;
  const Place own = own_place(cache.heads * cache.head_width);
  const int head = own.column / cache.head_width;
  const int element = own.column % cache.head_width;
  if (head >= cache.heads) return;
  const int position = job.first_position + own.row;
  store_element(cache.start, cache.dtype,
                key_index(cache, position, head) + Address(element * kPageSlots),
                load_at(job.keys, own.row, own.column));
  if (cache.latent_width > 0) return;
  store_element(cache.start, cache.dtype, value_index(cache, position, head) + Address(element),
                load_at(job.values, own.row, own.column));
}

DEVICE int first_key_of(AttentionJob job, int token) {
  const int seen = job.first_position + token + 1;
  return job.window > 0 && seen > job.window ? seen - job.window : 0;
}

DEVICE int last_key_of(AttentionJob job, int token) {
  return is_null(job.last_keys) ? job.first_position + token
                                : int(load_float(job.last_keys, token));
}

DEVICE bool sees(AttentionJob job, int token, int key) {
  if (key < first_key_of(job, token) || key > last_key_of(job, token)) return false;
  return is_null(job.key_mask) || load_float(job.key_mask, key) != 0.0F;
}

const int kThreadElements = kWidestHead / kBlockThreads;

SHARED float tile_queries[kTileQueries][kWidestHead];
SHARED float tile_weights[kTileQueries][kBlockThreads];
SHARED float tile_factors[kTileQueries];

/// Some queries of one KV head. They count the heads of its group, token by token.
struct QueryTile {
  int kv_head;
  int group;
  int first;
  int last;
};

DEVICE int token_of(QueryTile tile, int query) {
  return lesser(tile.first + query, tile.last) / tile.group;
}

DEVICE int head_of(QueryTile tile, int query) {
  return tile.kv_head * tile.group + lesser(tile.first + query, tile.last) % tile.group;
}

/// Each thread scores one key for all the tile's queries.
DEVICE void score_tile(AttentionJob job, QueryTile tile, int key, int end_key, int dtype) {
  float scores[kTileQueries];
  UNROLL
  for (int query = 0; query < kTileQueries; ++query) scores[query] = 0.0F;
  const Address first = key_index(job.cache, lesser(key, end_key - 1), tile.kv_head);
  for (int element = 0; element < job.cache.head_width; ++element) {
    const float k = load_element(job.cache.start, dtype, first + Address(element * kPageSlots));
    UNROLL
    for (int query = 0; query < kTileQueries; ++query)
      scores[query] += k * tile_queries[query][element];
  }
  UNROLL
  for (int query = 0; query < kTileQueries; ++query) {
    tile_weights[query][thread_index()] = sees(job, token_of(tile, query), key)
                                              ? capped(scores[query] * job.scale, job.cap)
                                              : minus_infinity();
  }
}

/// One query's softmax so far.
struct Softmax {
  float largest;
  float sum;
};

/// Each group turns one query's scores into weights, and says what to scale the earlier sums by.
DEVICE Softmax weigh_tile(Softmax before) {
  const int query = group_index();
  Softmax after = before;
  for (int key = lane_index(); key < kBlockThreads; key += kGroupThreads)
    after.largest = larger(after.largest, tile_weights[query][key]);
  after.largest = reduce_group(after.largest, true);
  float sum = 0.0F;
  for (int key = lane_index(); key < kBlockThreads; key += kGroupThreads) {
    tile_weights[query][key] = share_of(tile_weights[query][key], after.largest);
    sum += tile_weights[query][key];
  }
  const float factor = share_of(before.largest, after.largest);
  after.sum = before.sum * factor + reduce_group(sum, false);
  if (lane_index() == 0) tile_factors[query] = factor;
  return after;
}

/// An online softmax, a block's worth of keys at a time. The dtype is that of the cache.
FOR_EACH_DTYPE DEVICE void attend_tiles(AttentionJob job) {
  const int width = job.cache.head_width;
  QueryTile tile;
  tile.kv_head = block_index() % job.cache.heads;
  tile.group = job.heads / job.cache.heads;
  tile.first = block_index() / job.cache.heads * kTileQueries;
  tile.last = lesser(tile.first + kTileQueries, job.tokens * tile.group) - 1;
  for (int element = lane_index(); element < width; element += kGroupThreads) {
    const int query = group_index();
    tile_queries[query][element] =
        load_at(job.queries, token_of(tile, query), head_of(tile, query) * width + element);
  }

  float sums[kThreadElements][kTileQueries];
  UNROLL
  for (int i = 0; i < kThreadElements * kTileQueries; ++i)
    sums[i / kTileQueries][i % kTileQueries] = 0.0F;
  Softmax softmax;
  softmax.largest = minus_infinity();
  softmax.sum = 0.0F;
  if (!is_null(job.sinks)) {
    softmax.largest = load_float(job.sinks, head_of(tile, group_index()));
    softmax.sum = 1.0F;
  }
  const int end_key = last_key_of(job, tile.last / tile.group) + 1;
  for (int first = first_key_of(job, token_of(tile, 0)); first < end_key; first += kBlockThreads) {
    synchronize_block();
    score_tile(job, tile, first + thread_index(), end_key, kDtype);
    synchronize_block();
    softmax = weigh_tile(softmax);
    synchronize_block();
    UNROLL
    for (int part = 0; part < kThreadElements; ++part) {
      const int element = part * kBlockThreads + thread_index();
      UNROLL
      for (int query = 0; query < kTileQueries; ++query) sums[part][query] *= tile_factors[query];
      const int keys = element < width ? lesser(kBlockThreads, end_key - first) : 0;
      for (int key = 0; key < keys; ++key) {
        const Address index = value_index(job.cache, first + key, tile.kv_head) + Address(element);
        const float v = load_element(job.cache.start, kDtype, index);
        UNROLL
        for (int query = 0; query < kTileQueries; ++query)
          sums[part][query] += tile_weights[query][key] * v;
      }
    }
  }

  synchronize_block();
  if (lane_index() == 0) tile_factors[group_index()] = softmax.sum == 0.0F ? 1.0F : softmax.sum;
  synchronize_block();
  UNROLL
  for (int i = 0; i < kThreadElements * kTileQueries; ++i) {
    const int query = i % kTileQueries;
    const int element = i / kTileQueries * kBlockThreads + thread_index();
    if (element < width && tile.first + query <= tile.last) {
      store_at(job.to, token_of(tile, query), head_of(tile, query) * width + element,
               sums[i / kTileQueries][query] / tile_factors[query]);
    }
  }
}

/// A thread for each score.
DEVICE void score_keys(AttentionJob job) {
  const int keys = job.first_position + job.tokens;
  const Place own = own_place(keys);
  if (own.column >= keys) return;
  const int head = own.row / job.tokens;
  const int token = own.row % job.tokens;
  const int width = job.cache.head_width;
  float score = minus_infinity();
  if (sees(job, token, own.column)) {
    const Address first = key_index(job.cache, own.column, head / (job.heads / job.cache.heads));
    float sum = 0.0F;
    for (int element = 0; element < width; ++element) {
      sum += load_element(job.cache.start, job.cache.dtype, first + Address(element * kPageSlots)) *
             load_at(job.queries, token, head * width + element);
    }
    score = capped(sum * job.scale, job.cap);
  }
  store_element(job.scores, kF32, index_of(own.row, keys, own.column), score);
}

/// A thread for each element of the output.
DEVICE void mix_values(AttentionJob job) {
  const bool is_latent = job.cache.latent_width > 0;
  const int width = is_latent ? job.cache.latent_width : job.cache.head_width;
  const Place own = own_place(job.heads * width);
  const int head = own.column / width;
  if (head >= job.heads) return;
  const int keys = job.first_position + job.tokens;
  const int kv_head = head / (job.heads / job.cache.heads);
  float sum = 0.0F;
  for (int key = first_key_of(job, 0); key < keys; ++key) {
    const Address index =
        is_latent ? key_index(job.cache, key, kv_head) + Address(own.column % width * kPageSlots)
                  : value_index(job.cache, key, kv_head) + Address(own.column % width);
    sum += load_element(job.scores, kF32, index_of(head * job.tokens + own.row, keys, key)) *
           load_element(job.cache.start, job.cache.dtype, index);
  }
  store_at(job.to, own.row, own.column, sum);
}
