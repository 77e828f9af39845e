// What cuBLAS does for CUDA. A block takes 32 tokens by 32 rows, and each thread 2 by 4 of those.

const int kTileSide = 32;
const int kTileDepth = 16;

shared float tile_from[kTileDepth][kTileSide + 1];
shared float tile_rows[kTileDepth][kTileSide + 1];

float load_or_zero(Rows rows, int row, int column, int row_count, int column_count) {
  if (row >= row_count || column >= column_count) return 0.0;
  return load_element(rows.start, kDtype, index_of(row, rows.stride, column));
}

void multiply_matrices(ProductJob job) {
  const int row_tiles = ceil_div(job.rows, kTileSide);
  const int first_token = block_index() / row_tiles * kTileSide;
  const int first_row = block_index() % row_tiles * kTileSide;
  const int own_token = thread_index() / 8 * 2;
  const int own_row = thread_index() % 8 * 4;

  vec4 sums[2] = vec4[2](vec4(0.0), vec4(0.0));
  for (int first = 0; first < job.columns; first += kTileDepth) {
    for (int i = thread_index(); i < kTileSide * kTileDepth; i += kBlockThreads) {
      const int line = i / kTileDepth;
      const int depth = i % kTileDepth;
      tile_from[depth][line] =
          load_or_zero(job.from, first_token + line, first + depth, job.tokens, job.columns);
      tile_rows[depth][line] =
          load_or_zero(job.weights, first_row + line, first + depth, job.rows, job.columns);
    }
    barrier();
    for (int depth = 0; depth < kTileDepth; ++depth) {
      const vec4 weights = vec4(tile_rows[depth][own_row], tile_rows[depth][own_row + 1],
                                tile_rows[depth][own_row + 2], tile_rows[depth][own_row + 3]);
      sums[0] += tile_from[depth][own_token] * weights;
      sums[1] += tile_from[depth][own_token + 1] * weights;
    }
    barrier();
  }

  UNROLL
  for (int i = 0; i < 8; ++i) {
    const int token = first_token + own_token + i / 4;
    const int row = first_row + own_row + i % 4;
    if (token < job.tokens && row < job.rows) {
      const Address index = index_of(token, job.sums.stride, row);
      const float kept = job.accumulates != 0 ? load_element(job.sums.start, kF32, index) : 0.0;
      store_element(job.sums.start, kF32, index, kept + sums[i / 4][i % 4]);
    }
  }
}
