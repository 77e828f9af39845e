// A token's input as the GEMV kernels read it: normalized, and in the forms of native_jobs.h.

struct Prepared {
  uint4* integers;
  uint4* floats;
  int chunks;
};

/// Chunks lie in groups, one for each lane of a warp, so that neighbouring lanes read neighbouring
/// quads. A chunk's next quad is kGroupThreads further on, and a group holds `quads` of each.
DEVICE int first_quad_of(int chunk, int quads) {
  return chunk / kGroupThreads * quads * kGroupThreads + chunk % kGroupThreads;
}

/// The quads that a group holds of each chunk. One token's has a single form, and several tokens'
/// have both forms for each of kGemvTokens in turn.
constexpr int kTokenQuads = kIntegerQuads + kFloatQuads;
template <int kTokens>
constexpr int kIntegerGroup = kTokens == 1 ? kIntegerQuads : kTokens* kTokenQuads;
template <int kTokens>
constexpr int kFloatGroup = kTokens == 1 ? kFloatQuads : kTokens* kTokenQuads;

constexpr int kThreadColumns = 8;
constexpr int kChunkThreads = kChunkColumns / kThreadColumns;

/// The power of two that takes `largest` to between 2^14 and 2^15. An input that has few digits
/// thus loses none.
DEVICE float factor_to_15_bits(float largest) {
  const int exponent = greater(static_cast<int>(bits_of_float(largest) >> 23), 15);
  return float_from_bits(static_cast<uint>(127 + 14 + 127 - exponent) << 23);
}

DEVICE void load_columns(const GemvJob& job, int row, int first, Moments moments,
                         float (&x)[kThreadColumns]) {
  const Rows& from = job.input.from;
  const Address start = address_at(from, row, first);
  const Words front = load_four_words(start);
  if (from.dtype == kF32) {
    const Words back = load_four_words(start + 16);
    UNROLL
    for (int i = 0; i < kThreadColumns; ++i)
      x[i] = float_from_bits(i < 4 ? front.at[i % 4] : back.at[i % 4]);
  } else {
    UNROLL
    for (int i = 0; i < kThreadColumns; ++i)
      x[i] = widen_half(front.at[i / 2] >> (i % 2 * 16) & 0xffffU, from.dtype);
  }
  if (job.normalizes == 0) return;
  UNROLL
  for (int i = 0; i < kThreadColumns; ++i)
    x[i] = round_to(normalized(job.input, moments, first + i, x[i]), job.input.to.dtype);
}

/// Whole warps must call it. Four neighbours hold the chunk at `to`, and store nothing unless
/// `is_real`.
DEVICE void store_integers(uint4* to, bool is_real, const float (&x)[kThreadColumns]) {
  const int part = thread_index() % kChunkThreads;
  float largest = 0;
  UNROLL
  for (const float value : x)
    largest = larger(largest, is_nan(value) ? -minus_infinity() : fabsf(value));
  largest = reduce_team(largest, true, kChunkThreads);
  const float factor = factor_to_15_bits(largest);
  const float step = is_infinite(largest) ? not_a_number() : 1.0F / factor;

  uint pairs[kThreadColumns / 2] = {};
  int total = 0;
  UNROLL
  for (int i = 0; i < kThreadColumns; ++i) {
    const int level = __float2int_rn(fminf(larger(x[i] * factor, -32767.0F), 32767.0F));
    pairs[i / 2] |= (static_cast<uint>(level) & 0xffffU) << (i % 2 * 16);
    total += level;
  }
  const float half = step * reduce_team(static_cast<float>(total), false, 2);
  const float other_half = __shfl_xor_sync(0xffffffffU, half, 2);
  if (!is_real) return;
  to[part * kGroupThreads] = {pairs[0], pairs[1], pairs[2], pairs[3]};
  if (part == 0)
    to[kChunkThreads * kGroupThreads] = {bits_of_float(step), bits_of_float(half),
                                         bits_of_float(other_half), 0};
}

/// The whole block must call it. A form whose pointer is null is left out.
template <int kTokens>
DEVICE void prepare_input(const GemvJob& job, int row, const Prepared& to) {
  const Moments moments = job.normalizes != 0 ? measure_row(job.input, row) : Moments{0, 1};
  const int count = to.chunks * kChunkThreads;
  for (int first = group_index() * kGroupThreads; first < count; first += kGemvThreads) {
    const int index = first + lane_index();
    const int chunk = index / kChunkThreads;
    float x[kThreadColumns];
    load_columns(job, row, lesser(index, count - 1) * kThreadColumns, moments, x);
    if (to.integers != nullptr)
      store_integers(to.integers + first_quad_of(chunk, kIntegerGroup<kTokens>), index < count, x);
    if (to.floats == nullptr || index >= count) continue;
    UNROLL
    for (int i = 0; i < kThreadColumns; i += 4) {
      to.floats[first_quad_of(chunk, kFloatGroup<kTokens>) +
                (index % kChunkThreads * 2 + i / 4) * kGroupThreads] = {
          bits_of_float(x[i]), bits_of_float(x[i + 1]), bits_of_float(x[i + 2]),
          bits_of_float(x[i + 3])};
    }
  }
}

DEVICE Prepared prepared_token(const GemvJob& job, int token) {
  const int chunks = job.input.columns / kChunkColumns;
  const int batch_quads =
      ceil_div(chunks, kGroupThreads) * kGroupThreads * kIntegerGroup<kGemvTokens>;
  const Address quad =
      index_of(token / kGemvTokens, batch_quads, token % kGemvTokens * kTokenQuads * kGroupThreads);
  uint4* first = &memory_at<uint4>(job.prepared + 16 * quad);
  return {first, first + kIntegerQuads * kGroupThreads, chunks};
}

/// A block for each token.
DEVICE void prepare_tokens(const GemvJob& job) {
  prepare_input<kGemvTokens>(job, block_index(), prepared_token(job, block_index()));
}
