// Kernels with a thread for each element, or a block for each row.

DEVICE void move_words(MoveJob job) {
  const Address first = index_of(block_index(), kBlockThreads * kWordsPerThread, thread_index());
  UNROLL
  for (int i = 0; i < kWordsPerThread; ++i) {
    const Address word = first + Address(i * kBlockThreads);
    if (word < job.words)
      store_word(job.to + word * 4U, is_null(job.from) ? 0U : load_word(job.from + word * 4U));
  }
}

/// to = from + bias, or to += that. It rounds before it adds, as if the addend had been stored.
DEVICE void convert_elements(ElementJob job) {
  const Place own = own_place(job.columns);
  if (own.column >= job.columns) return;
  float x = load_at(job.from, own.row / job.repeats, own.column);
  if (!is_null(job.bias)) x += load_float(job.bias, own.column);
  if (job.accumulates != 0) x = round_to(x, job.to.dtype) + load_at(job.to, own.row, own.column);
  store_at(job.to, own.row, own.column, x);
}

DEVICE void scale_elements(ElementJob job) {
  const Place own = own_place(job.columns);
  if (own.column >= job.columns) return;
  const float x = load_at(job.to, own.row, own.column);
  store_at(job.to, own.row, own.column, capped(x * job.factor, job.cap));
}

/// to = f(to), times `from` if it is given.
DEVICE void activate_elements(ElementJob job) {
  const Place own = own_place(job.columns);
  if (own.column >= job.columns) return;
  float x = activated(job.nonlinearity, load_at(job.to, own.row, own.column));
  if (!is_null(job.from.start))
    x *= gated_factor(job.nonlinearity, load_at(job.from, own.row, own.column));
  store_at(job.to, own.row, own.column, x);
}

DEVICE void rotate_pairs(RotateJob job) {
  const Place own = own_place(job.head_count * job.pairs);
  const int head = own.column / job.pairs;
  const int pair = own.column % job.pairs;
  if (head >= job.head_count) return;
  const int first = head * job.head_width + (job.is_adjacent != 0 ? 2 * pair : pair);
  const int second = first + (job.is_adjacent != 0 ? 1 : job.pairs);
  const float cosine = load_at(job.table, own.row, pair);
  const float sine = load_at(job.table, own.row, job.pairs + pair);
  const float x = load_at(job.heads, own.row, first);
  const float y = load_at(job.heads, own.row, second);
  store_at(job.heads, own.row, first, x * cosine - y * sine);
  store_at(job.heads, own.row, second, y * cosine + x * sine);
}

DEVICE float measure_divisor(NormJob job, float mean) {
  float squares = 0.0F;
  for (int column = thread_index(); column < job.columns; column += kBlockThreads) {
    const float x = load_at(job.from, block_index(), column) - mean;
    squares += x * x;
  }
  const float variance = reduce_block(squares, false) / float(job.columns);
  // Dividing by infinity would hide an overflow behind a row of zeros.
  return is_infinite(variance) ? not_a_number() : square_root(variance + job.epsilon);
}

DEVICE void normalize_rows(NormJob job) {
  const int row = block_index();
  float mean = 0.0F;
  if (job.centres != 0) {
    for (int column = thread_index(); column < job.columns; column += kBlockThreads)
      mean += load_at(job.from, row, column);
    mean = reduce_block(mean, false) / float(job.columns);
  }
  float divisor = 1.0F;
  if (job.divides != 0) divisor = measure_divisor(job, mean);
  if (is_null(job.to.start)) {
    if (thread_index() == 0) store_float(job.divisors, row, divisor);
    return;
  }
  if (!is_null(job.divisors)) divisor = load_float(job.divisors, row);
  for (int column = thread_index(); column < job.columns; column += kBlockThreads) {
    float x = (load_at(job.from, row, column) - mean) / divisor;
    if (!is_null(job.gain)) x *= load_float(job.gain, column);
    if (!is_null(job.bias)) x += load_float(job.bias, column);
    store_at(job.to, row, column, x);
  }
}

/// e^(x − largest), which is 0 for a masked x even if all are masked.
DEVICE float share_of(float x, float largest) {
  return x == minus_infinity() ? 0.0F : exponential(x - largest);
}

/// A row that is masked throughout gives zeros. `bias` may hold a sink for each `repeats` rows.
DEVICE void softmax_rows(ElementJob job) {
  const int row = block_index();
  const float sink = is_null(job.bias) ? minus_infinity() : load_float(job.bias, row / job.repeats);
  float largest = sink;
  for (int column = thread_index(); column < job.columns; column += kBlockThreads)
    largest = larger(largest, load_at(job.from, row, column));
  largest = reduce_block(largest, true);
  float sum = 0.0F;
  for (int column = thread_index(); column < job.columns; column += kBlockThreads)
    sum += share_of(load_at(job.from, row, column), largest);
  sum = reduce_block(sum, false) + share_of(sink, largest);
  for (int column = thread_index(); column < job.columns; column += kBlockThreads) {
    const float share = share_of(load_at(job.from, row, column), largest);
    store_at(job.to, row, column, sum == 0.0F ? share : share / sum);
  }
}
