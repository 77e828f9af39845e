// Attention over the cache: tiled, or in the three steps that hooks need.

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
SHARED float tile_largest[kTileQueries];

/// Some queries of one KV head, which count the heads of its group token by token, and the keys of
/// one split.
struct QueryTile {
  int kv_head;
  int group;
  int first;
  int last;  ///< Below `first` in a block that has no work.
  int split;
  int first_key;
  int end_key;
};

DEVICE AttentionJob own_job(AttentionBatch batch) {
  if (is_null(batch.all)) return batch.first;
  return load_attention_job(batch.all, block_index() / batch.blocks_each);
}

DEVICE QueryTile own_tile(AttentionJob job, int block, int queries) {
  QueryTile tile;
  tile.kv_head = block % job.cache.heads;
  tile.group = job.heads / job.cache.heads;
  tile.split = block / job.cache.heads % job.splits;
  tile.first = block / job.cache.heads / job.splits * queries;
  tile.last = lesser(tile.first + queries, job.tokens * tile.group) - 1;
  const int start = first_key_of(job, 0) / kPageSlots * kPageSlots + tile.split * job.split_keys;
  tile.first_key = greater(start, first_key_of(job, tile.first / tile.group));
  tile.end_key = lesser(start + job.split_keys, last_key_of(job, tile.last / tile.group) + 1);
  return tile;
}

DEVICE int token_of(QueryTile tile, int query) {
  return lesser(tile.first + query, tile.last) / tile.group;
}

DEVICE int head_of(QueryTile tile, int query) {
  return tile.kv_head * tile.group + lesser(tile.first + query, tile.last) % tile.group;
}

/// Each thread scores one key for all the tile's queries.
DEVICE void score_tile(AttentionJob job, QueryTile tile, int key, int dtype) {
  float scores[kTileQueries];
  UNROLL
  for (int query = 0; query < kTileQueries; ++query) scores[query] = 0.0F;
  const Address first = key_index(job.cache, lesser(key, tile.end_key - 1), tile.kv_head);
  for (int element = 0; element < job.cache.head_width; ++element) {
    const float k = load_element(job.cache.start, dtype, first + Address(element * kPageSlots));
    UNROLL
    for (int query = 0; query < kTileQueries; ++query)
      scores[query] += k * tile_queries[query][element];
  }
  UNROLL
  for (int query = 0; query < kTileQueries; ++query) {
    tile_weights[query][thread_index()] =
        key < tile.end_key && sees(job, token_of(tile, query), key)
            ? capped(scores[query] * job.scale, job.cap)
            : minus_infinity();
  }
}

/// One query's softmax so far.
struct Softmax {
  float largest;
  float sum;
};

/// A sink joins the first split.
DEVICE Softmax start_softmax(AttentionJob job, QueryTile tile, int query) {
  Softmax softmax;
  softmax.largest = minus_infinity();
  softmax.sum = 0.0F;
  if (!is_null(job.sinks) && tile.split == 0) {
    softmax.largest = load_float(job.sinks, head_of(tile, query));
    softmax.sum = 1.0F;
  }
  return softmax;
}

DEVICE Address partial_address(AttentionJob job, int row, int split) {
  return element_address(job.partials, kF32,
                         index_of(row * job.splits + split, job.cache.head_width + 2, 0));
}

/// Where a query's weighted sums go: to the result, or else to the partials for join_splits().
struct SumsPlace {
  Address start;
  int dtype;
  int width;  ///< 0 for a query past the tile's end.
  float factor;
};

/// One of the query's threads also stores what joining needs of its softmax.
DEVICE SumsPlace place_of_sums(AttentionJob job, QueryTile tile, int query, Softmax softmax,
                               bool stores_softmax) {
  const int token = token_of(tile, query);
  const int head = head_of(tile, query);
  SumsPlace place;
  place.width = tile.first + query > tile.last ? 0 : job.cache.head_width;
  place.start = address_at(job.to, token, head * place.width);
  place.dtype = job.to.dtype;
  place.factor = job.splits > 1 || softmax.sum == 0.0F ? 1.0F : 1.0F / softmax.sum;
  if (job.splits == 1) return place;
  place.start = partial_address(job, token * job.heads + head, tile.split);
  place.dtype = kF32;
  if (stores_softmax && place.width > 0) {
    store_float(place.start, place.width, softmax.largest);
    store_float(place.start, place.width + 1, softmax.sum);
  }
  return place;
}

DEVICE void store_sum(SumsPlace place, int element, float sum) {
  if (element < place.width)
    store_element(place.start, place.dtype, Address(element), sum * place.factor);
}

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
FOR_EACH_DTYPE DEVICE void attend_tiles(AttentionBatch batch) {
  const AttentionJob job = own_job(batch);
  const int width = job.cache.head_width;
  const QueryTile tile = own_tile(job, block_index() % batch.blocks_each, kTileQueries);
  if (tile.last < tile.first) return;
  for (int element = lane_index(); element < width; element += kGroupThreads) {
    const int query = group_index();
    tile_queries[query][element] =
        load_at(job.queries, token_of(tile, query), head_of(tile, query) * width + element);
  }

  float sums[kThreadElements][kTileQueries];
  UNROLL
  for (int i = 0; i < kThreadElements * kTileQueries; ++i)
    sums[i / kTileQueries][i % kTileQueries] = 0.0F;
  Softmax softmax = start_softmax(job, tile, group_index());
  for (int first = tile.first_key; first < tile.end_key; first += kBlockThreads) {
    synchronize_block();
    score_tile(job, tile, first + thread_index(), kDtype);
    synchronize_block();
    softmax = weigh_tile(softmax);
    synchronize_block();
    UNROLL
    for (int part = 0; part < kThreadElements; ++part) {
      const int element = part * kBlockThreads + thread_index();
      UNROLL
      for (int query = 0; query < kTileQueries; ++query) sums[part][query] *= tile_factors[query];
      const int keys = element < width ? lesser(kBlockThreads, tile.end_key - first) : 0;
      for (int key = 0; key < keys;) {  // Within a page, values are evenly spaced.
        Address index = value_index(job.cache, first + key, tile.kv_head) + Address(element);
        const int end = lesser(keys, key + kPageSlots - (first + key) % kPageSlots);
        for (; key < end; ++key, index += Address(job.cache.heads * width)) {
          const float v = load_element(job.cache.start, kDtype, index);
          UNROLL
          for (int query = 0; query < kTileQueries; ++query)
            sums[part][query] += tile_weights[query][key] * v;
        }
      }
    }
  }

  synchronize_block();
  if (lane_index() == 0) {
    tile_largest[group_index()] = softmax.largest;
    tile_factors[group_index()] = softmax.sum;
  }
  synchronize_block();
  UNROLL
  for (int query = 0; query < kTileQueries; ++query) {
    softmax.largest = tile_largest[query];
    softmax.sum = tile_factors[query];
    const SumsPlace place = place_of_sums(job, tile, query, softmax, thread_index() == 0);
    UNROLL
    for (int part = 0; part < kThreadElements; ++part)
      store_sum(place, part * kBlockThreads + thread_index(), sums[part][query]);
  }
}

/// A block for each token and head, and at most a thread for each split.
DEVICE void join_splits(AttentionBatch batch) {
  const AttentionJob job = own_job(batch);
  const int width = job.cache.head_width;
  const int row = block_index() % batch.blocks_each;
  if (job.splits == 1 || row >= job.tokens * job.heads) return;
  const Address own = partial_address(job, row, lesser(thread_index(), job.splits - 1));
  const float largest = load_float(own, width);
  const float share = share_of(largest, reduce_block(largest, true));
  tile_weights[0][thread_index()] = share;
  const float total =
      reduce_block(thread_index() < job.splits ? share * load_float(own, width + 1) : 0.0F, false);
  for (int element = thread_index(); element < width; element += kBlockThreads) {
    float sum = 0.0F;
    for (int split = 0; split < job.splits; ++split)
      sum += tile_weights[0][split] * load_float(partial_address(job, row, split), element);
    store_at(job.to, row / job.heads, row % job.heads * width + element,
             total == 0.0F ? sum : sum / total);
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
