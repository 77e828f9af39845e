// A projection of a few tokens. A block takes kGemvRows rows of one plane, and if that is gated,
// the same rows of the next. For one token it prepares the input itself, so a projection is one
// launch.

/// The matrices of a kernel: only those of some common forms, or else any.
template <int kFirst, int kEnd>
struct CommonMatrices {
  static constexpr int kTokens = 1;
  static DEVICE bool take_integers(const MatrixHeader& /*matrix*/) { return true; }
  static DEVICE bool need_table(const MatrixHeader& /*matrix*/) { return false; }
  static DEVICE void multiply(const MatrixHeader& matrix, const LevelTable& /*table*/,
                              RowProducts<1>& work) {
    multiply_common<kFirst, kEnd>(matrix, work);
  }
};

template <int kBlockTokens>
struct AnyMatrices {
  static constexpr int kTokens = kBlockTokens;
  static DEVICE bool take_integers(const MatrixHeader& matrix) { return takes_integers(matrix); }
  static DEVICE bool need_table(const MatrixHeader& matrix) {
    return takes_integers(matrix) && matrix.kind == kCodebookKind;
  }
  static DEVICE void multiply(const MatrixHeader& matrix, const LevelTable& table,
                              RowProducts<kTokens>& work) {
    if constexpr (kTokens == 1) {
      if (matrix.form >= 0) return multiply_common<0, kCommonForms>(matrix, work);
    }
    if (need_table(matrix)) return multiply_codebook(matrix, table, work);
    if (takes_integers(matrix)) return multiply_integers(matrix, work);
    multiply_floats(matrix, work);
  }
};

SHARED uint4 shared_input[kSharedQuads];
SHARED LevelTable level_table;

/// Starts the first 4 kB of a row on its way, so that memory is busy while the input is prepared.
DEVICE void prefetch_row(const MatrixHeader& matrix, Address row) {
  constexpr int kLineBytes = 128;
  if (lane_index() * kLineBytes < matrix.row_bytes) prefetch_to_l2(row + lane_index() * kLineBytes);
}

/// Lane 2t + r gets the warp's sum for token t and row r.
template <int kTokens>
DEVICE float own_sum(const RowProducts<kTokens>& work) {
  float own = 0;
  UNROLL
  for (int token = 0; token < kTokens; ++token) {
    if (token >= work.tokens) break;
    // After the first exchange, even lanes add up one row and odd lanes the other.
    const auto [even, odd] = work.sums[token];
    const bool is_odd = lane_index() % 2 != 0;
    float sum = (is_odd ? odd : even) + __shfl_xor_sync(0xffffffffU, is_odd ? even : odd, 1);
    UNROLL
    for (int distance = 2; distance < kGroupThreads; distance *= 2)
      sum += __shfl_xor_sync(0xffffffffU, sum, distance);
    if (lane_index() / kTeamRows == token) own = sum;
  }
  return own;
}

/// With the roundings of the separate operations.
DEVICE void store_result(const GemvJob& job, const Rows& to, int row, int column, float first,
                         float second) {
  float x = round_to(first, to.dtype);
  if (job.accumulates != 0) x += load_at(to, row, column);
  if (job.activates != 0) x = activated(job.nonlinearity, x);
  if (job.is_gated != 0) x *= gated_factor(job.nonlinearity, round_to(second, job.input.to.dtype));
  store_at(to, row, column, x);
}

/// Each thread's sum of the first plane, while the second is multiplied.
SHARED float gate_sums[kGemvThreads];

/// A warp's part of a job.
struct Share {
  int plane;
  int first_row;
  int first_token;
};

/// It is worked out anew for each use, which costs less than the registers to keep it.
template <int kTokens>
DEVICE Share own_share(const GemvJob& job) {
  // The blocks that read the same rows are neighbours, so that they find them in the cache.
  const int batches = ceil_div(job.tokens, kTokens);
  const int block = fresh_block_index() / batches;
  const int plane = block >= job.planes[2].first_block   ? 2
                    : block >= job.planes[1].first_block ? 1
                                                         : 0;
  return {plane, (block - job.planes[plane].first_block) * kGemvRows + group_index() * kTeamRows,
          fresh_block_index() % batches * kTokens};
}

DEVICE int output_row(const GemvJob& job, int token) {
  return is_null(job.chosen) ? token : load_int(job.slots, token);
}

/// Multiplies by the block's plane, or in pass 1 by the one that its gate scales. Returns whether
/// the input in shared memory is now integers.
template <class Matrices>
DEVICE bool multiply_plane(const GemvJob& job, int pass, bool had_integers,
                           RowProducts<Matrices::kTokens>& work) {
  constexpr int kTokens = Matrices::kTokens;
  const auto [plane, first_row, token] = own_share<kTokens>(job);
  Address header = job.planes[plane + pass].matrix;
  if (!is_null(job.chosen))
    header = load_two_words(header + 8 * static_cast<Address>(load_float(job.chosen, token)));
  const MatrixHeader matrix = load_header(header);
  const int chunks = job.input.columns / kChunkColumns;
  work = {.input = kTokens == 1 ? Prepared{shared_input, shared_input, chunks}
                                : prepared_token(job, token),
          .tokens = kTokens == 1 ? 1 : lesser(kTokens, job.tokens - token)};
  UNROLL
  for (int row = 0; row < kTeamRows; ++row) {
    work.rows[row] = row_address(matrix, lesser(first_row + row, job.planes[plane].rows - 1));
    prefetch_row(matrix, work.rows[row]);
  }

  // Every condition here is the same for the whole block.
  const bool has_integers = Matrices::take_integers(matrix);
  const bool prepares = kTokens == 1 && (pass == 0 || has_integers != had_integers);
  if (prepares || Matrices::need_table(matrix)) {
    if (pass > 0) synchronize_block();
    if (prepares) {
      prepare_input<1>(
          job, job.choices > 0 ? token / job.choices : output_row(job, token),
          {has_integers ? shared_input : nullptr, has_integers ? nullptr : shared_input, chunks});
    }
    if (Matrices::need_table(matrix)) fill_table(matrix, level_table);
    synchronize_block();
  }
  Matrices::multiply(matrix, level_table, work);
  return has_integers;
}

template <class Matrices>
DEVICE void project_rows(const GemvJob& job) {
  bool has_integers = false;
  NO_UNROLL
  for (int pass = 0; pass <= job.is_gated; ++pass) {
    RowProducts<Matrices::kTokens> work;
    has_integers = multiply_plane<Matrices>(job, pass, has_integers, work);
    float sum = own_sum(work);
    const auto [plane, first_row, first_token] = own_share<Matrices::kTokens>(job);
    const int row = first_row + lane_index() % kTeamRows;
    const int token = lane_index() / kTeamRows;
    if (token < work.tokens && row < job.planes[plane].rows) {
      const Address bias = job.planes[plane + pass].bias;
      if (!is_null(bias)) sum += load_float(bias, row);
      if (pass == 0) gate_sums[thread_index()] = sum;
      if (pass == job.is_gated)
        store_result(job, job.planes[plane].to, output_row(job, first_token) + token, row,
                     gate_sums[thread_index()], sum);
    }
  }
}

DEVICE void gemv_4_bits(const GemvJob& job) {
  project_rows<CommonMatrices<0, kFirst8BitForm>>(job);
}
DEVICE void gemv_8_bits(const GemvJob& job) {
  project_rows<CommonMatrices<kFirst8BitForm, kFirst6BitForm>>(job);
}
DEVICE void gemv_any(const GemvJob& job) { project_rows<AnyMatrices<1>>(job); }
DEVICE void gemv_tokens(const GemvJob& job) { project_rows<AnyMatrices<kGemvTokens>>(job); }
