// Attention on tensor cores, for a cache of f16 or bf16. The block stages a page of keys and
// values, and each warp takes 16 queries through it with an online softmax.
//
// In a fragment of 16 rows, lane 4g + t holds columns 2t and 2t + 1 of rows g and g + 8. So the
// sums of two tiles of 8 columns, side by side, are laid out as the next product's left operand.

constexpr int kFragmentSide = 16;
constexpr int kQuadElements = 8;

/// A warp's registers hold the sums of so many of a head's elements, so a wider head takes two
/// passes.
template <int kWidth>
constexpr int kPassWidth = kWidth < 128 ? kWidth : 128;

/// A further quad in each row puts the eight rows of an ldmatrix in different banks.
template <int kWidth>
struct StagedPage {
  uint4 keys[kWidth][kPageSlots / kQuadElements + 1];
  uint4 values[kPageSlots][kPassWidth<kWidth> / kQuadElements + 1];
};

/// Zeros stand in past the head's width, and for the values of keys outside the tile, which may be
/// stale infinities.
template <int kWidth>
DEVICE void stage_page(const Cache& cache, const QueryTile& tile, int first, int first_element,
                       StagedPage<kWidth>& page) {
  constexpr int kKeyQuads = kPageSlots / kQuadElements;
  constexpr int kValueQuads = kPassWidth<kWidth> / kQuadElements;
  constexpr int kKeyRounds = kWidth * kKeyQuads / kBlockThreads;
  constexpr int kValueRounds = kPageSlots * kValueQuads / kBlockThreads;
  const Address first_key = cache.start + 2 * key_index(cache, first, tile.kv_head);
  const Address first_value = cache.start + 2 * value_index(cache, first, tile.kv_head);
  uint4 quads[kKeyRounds + kValueRounds] = {};  // All the loads are in flight together.
  UNROLL
  for (int round = 0; round < kKeyRounds; ++round) {
    const int i = round * kBlockThreads + thread_index();
    if (i / kKeyQuads < cache.head_width)
      quads[round] = load<uint4>(first_key + 16 * static_cast<Address>(i));
    const int slot = i / kValueQuads;
    const int element = first_element + i % kValueQuads * kQuadElements;
    if (round < kValueRounds && element < cache.head_width && first + slot >= tile.first_key &&
        first + slot < tile.end_key)
      quads[kKeyRounds + round] =
          load<uint4>(first_value + 2 * index_of(slot, cache.heads * cache.head_width, element));
  }
  UNROLL
  for (int round = 0; round < kKeyRounds; ++round) {
    const int i = round * kBlockThreads + thread_index();
    page.keys[i / kKeyQuads][i % kKeyQuads] = quads[round];
    if (round < kValueRounds)
      page.values[i / kValueQuads][i % kValueQuads] = quads[kKeyRounds + round];
  }
}

/// Adds `left` times the 16 × 16 elements at (`depth`, `column`) of `right`, in fragments, to two
/// tiles of sums.
template <int kDtype, int kRows, int kQuads>
DEVICE void multiply_square(const uint (&left)[4], const uint4 (&right)[kRows][kQuads], int depth,
                            int column, float (&front)[4], float (&back)[4]) {
  uint fragments[4];
  load_transposed(fragments, &right[depth * kFragmentSide + lane_index() % kFragmentSide]
                                   [2 * column + lane_index() / kFragmentSide]);
  multiply_fragments<kDtype == kBf16>(front, left, fragments[0], fragments[1]);
  multiply_fragments<kDtype == kBf16>(back, left, fragments[2], fragments[3]);
}

template <int kDtype>
DEVICE uint pack_pair(float low, float high) {
  return narrow_to_half(low, kDtype) | narrow_to_half(high, kDtype) << 16;
}

/// One warp's queries. Element i of a tile of sums belongs to this lane's query i / 2.
template <int kDtype, int kWidth>
class WarpAttention {
 public:
  DEVICE WarpAttention(const AttentionJob& job, const QueryTile& tile) : job_(job), tile_(tile) {
    const int width = job.cache.head_width;
    UNROLL
    for (int own = 0; own < 2; ++own) {
      const int token = token_of(tile, query(own));
      const int first = head_of(tile, query(own)) * width;
      first_keys_[own] = greater(tile.first_key, first_key_of(job, token));
      end_keys_[own] = lesser(tile.end_key, last_key_of(job, token) + 1);
      softmax_[own] = start_softmax(job, tile, query(own));
      if (column() > 0) softmax_[own].sum = 0;  // The four lanes' sums are added at the end.
      UNROLL
      for (int part = 0; part < kWidth / kQuadElements; ++part) {
        const int element = part * kQuadElements + column();
        queries_[part / 2][part % 2 * 2 + own] =
            element >= width ? 0
                             : pack_pair<kDtype>(load_at(job.queries, token, first + element),
                                                 load_at(job.queries, token, first + element + 1));
      }
    }
  }

  DEVICE void add_page(const StagedPage<kWidth>& page, int first) {
    float scores[kKeyTiles][4] = {};
    UNROLL
    for (int i = 0; i < kWidth / kFragmentSide * 2; ++i)
      multiply_square<kDtype>(queries_[i / 2], page.keys, i / 2, i % 2, scores[i % 2 * 2],
                              scores[i % 2 * 2 + 1]);
    weigh<0>(scores, first);
    weigh<1>(scores, first);
    UNROLL
    for (int depth = 0; depth < 2; ++depth) {
      uint weights[4];
      UNROLL
      for (int i = 0; i < 4; ++i)
        weights[i] = pack_pair<kDtype>(scores[2 * depth + i / 2][i % 2 * 2],
                                       scores[2 * depth + i / 2][i % 2 * 2 + 1]);
      UNROLL
      for (int i = 0; i < kSumTiles / 2; ++i)
        multiply_square<kDtype>(weights, page.values, depth, i, sums_[2 * i], sums_[2 * i + 1]);
    }
  }

  DEVICE void store(int first_element) {
    UNROLL
    for (int own = 0; own < 2; ++own) {
      softmax_[own].sum = reduce_team(softmax_[own].sum, false, 4);
      const SumsPlace place = place_of_sums(job_, tile_, query(own), softmax_[own], column() == 0);
      UNROLL
      for (int i = 0; i < 2 * kSumTiles; ++i)
        store_sum(place, first_element + i / 2 * kQuadElements + column() + i % 2,
                  sums_[i / 2][2 * own + i % 2]);
    }
  }

 private:
  static constexpr int kSumTiles = kPassWidth<kWidth> / kQuadElements;
  static constexpr int kKeyTiles = kPageSlots / kQuadElements;

  static DEVICE int query(int own) {
    return group_index() * kFragmentSide + 8 * own + lane_index() / 4;
  }
  static DEVICE int column() { return lane_index() % 4 * 2; }

  /// Turns one query's scores into weights, and scales its earlier sums to match.
  template <int kOwn>
  DEVICE void weigh(float (&scores)[kKeyTiles][4], int first) {
    Softmax& softmax = softmax_[kOwn];
    float largest = softmax.largest;
    UNROLL
    for (int i = 0; i < 2 * kKeyTiles; ++i) {
      float& score = scores[i / 2][2 * kOwn + i % 2];
      const int key = first + i / 2 * kQuadElements + column() + i % 2;
      const bool is_seen = key >= first_keys_[kOwn] && key < end_keys_[kOwn] &&
                           (is_null(job_.key_mask) || load_float(job_.key_mask, key) != 0);
      score = is_seen ? capped(score * job_.scale, job_.cap) : minus_infinity();
      largest = larger(largest, score);
    }
    largest = reduce_team(largest, true, 4);
    const float factor = share_of(softmax.largest, largest);
    softmax = {largest, softmax.sum * factor};
    UNROLL
    for (int i = 0; i < 2 * kKeyTiles; ++i) {
      float& score = scores[i / 2][2 * kOwn + i % 2];
      score = share_of(score, largest);
      softmax.sum += score;
    }
    UNROLL
    for (int i = 0; i < 2 * kSumTiles; ++i) sums_[i / 2][2 * kOwn + i % 2] *= factor;
  }

  const AttentionJob& job_;
  const QueryTile& tile_;
  uint queries_[kWidth / kFragmentSide][4];
  float sums_[kSumTiles][4] = {};
  Softmax softmax_[2];
  int first_keys_[2];
  int end_keys_[2];
};

/// For heads of up to kWidth elements, in multiples of 8.
template <int kDtype, int kWidth>
DEVICE void attend_on_tensor_cores(const AttentionBatch& batch) {
  SHARED StagedPage<kWidth> page;
  // A copy would take registers that the sums need.
  const AttentionJob& job =
      is_null(batch.all) ? batch.first
                         : (&memory_at<AttentionJob>(batch.all))[block_index() / batch.blocks_each];
  const QueryTile tile = own_tile(job, block_index() % batch.blocks_each, kMmaQueries);
  if (tile.last < tile.first) return;
  // In generation, the other warps only help to stage.
  const bool has_queries = tile.first + group_index() * kFragmentSide <= tile.last;
  NO_UNROLL
  for (int element = 0; element < kWidth; element += kPassWidth<kWidth>) {
    WarpAttention<kDtype, kWidth> warp(job, tile);
    NO_UNROLL
    for (int first = tile.first_key / kPageSlots * kPageSlots; first < tile.end_key;
         first += kPageSlots) {
      synchronize_block();
      stage_page(job.cache, tile, first, element, page);
      synchronize_block();
      if (has_queries) warp.add_page(page, first);
    }
    if (has_queries) warp.store(element);
  }
}

DEVICE void attend_f16_64(const AttentionBatch& batch) { attend_on_tensor_cores<kF16, 64>(batch); }
DEVICE void attend_f16_128(const AttentionBatch& batch) {
  attend_on_tensor_cores<kF16, 128>(batch);
}
DEVICE void attend_f16_256(const AttentionBatch& batch) {
  attend_on_tensor_cores<kF16, 256>(batch);
}
DEVICE void attend_bf16_64(const AttentionBatch& batch) {
  attend_on_tensor_cores<kBf16, 64>(batch);
}
DEVICE void attend_bf16_128(const AttentionBatch& batch) {
  attend_on_tensor_cores<kBf16, 128>(batch);
}
DEVICE void attend_bf16_256(const AttentionBatch& batch) {
  attend_on_tensor_cores<kBf16, 256>(batch);
}
