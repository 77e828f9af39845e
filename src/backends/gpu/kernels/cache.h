// The KV cache; see Cache.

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

DEVICE void store_key(Cache cache, int position, int column, float x) {
  const Address first = key_index(cache, position, column / cache.head_width);
  store_element(cache.start, cache.dtype, first + Address(column % cache.head_width * kPageSlots),
                x);
}

/// A thread for each element of the keys, and then one for each pair of the queries.
DEVICE void append_to_cache(AppendBatch batch) {
  AppendJob job = batch.first;
  if (!is_null(batch.all)) job = load_append_job(batch.all, block_index() / batch.blocks_each);
  const Cache cache = job.cache;
  const int key_columns = cache.heads * cache.head_width;
  const int columns = key_columns + job.query_turn.head_count * job.query_turn.pairs;
  const Place own = place_in(block_index() % batch.blocks_each, columns);
  if (own.row >= job.tokens || own.column >= columns) return;
  if (own.column >= key_columns) {
    const int pair = own.column - key_columns;
    turn_pair(job.query_turn, own.row, pair / job.query_turn.pairs, pair % job.query_turn.pairs);
    return;
  }
  const int head = own.column / cache.head_width;
  const int element = own.column % cache.head_width;
  const int position = job.first_position + own.row;
  if (element < job.key_turn.pairs) {
    const Turned turned = turn_pair(job.key_turn, own.row, head, element);
    store_key(cache, position, turned.first, turned.x);
    store_key(cache, position, turned.second, turned.y);
  } else if (element >= 2 * job.key_turn.pairs) {
    store_key(cache, position, own.column, load_at(job.keys, own.row, own.column));
  }
  if (cache.latent_width > 0) return;
  store_element(cache.start, cache.dtype, value_index(cache, position, head) + Address(element),
                load_at(job.values, own.row, own.column));
}
