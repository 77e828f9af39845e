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

/// Two elements of a head that RoPE turns together: their columns, and their new values.
struct Turned {
  int first;
  int second;
  float x;
  float y;
};

/// Turns one pair, in place.
DEVICE Turned turn_pair(RotateJob job, int row, int head, int pair) {
  Turned turned;
  turned.first = head * job.head_width + (job.is_adjacent != 0 ? 2 * pair : pair);
  turned.second = turned.first + (job.is_adjacent != 0 ? 1 : job.pairs);
  const float cosine = load_at(job.table, row, pair);
  const float sine = load_at(job.table, row, job.pairs + pair);
  const float x = load_at(job.heads, row, turned.first);
  const float y = load_at(job.heads, row, turned.second);
  turned.x = round_to(x * cosine - y * sine, job.heads.dtype);
  turned.y = round_to(y * cosine + x * sine, job.heads.dtype);
  store_at(job.heads, row, turned.first, turned.x);
  store_at(job.heads, row, turned.second, turned.y);
  return turned;
}

DEVICE void rotate_pairs(RotateJob job) {
  const Place own = own_place(job.head_count * job.pairs);
  const int head = own.column / job.pairs;
  if (head < job.head_count) turn_pair(job, own.row, head, own.column % job.pairs);
}

/// The mean of a row's x − mean, or of the squares of that. Every thread must call it.
DEVICE float average_row(NormJob job, int row, float mean, bool squares) {
  const int columns = is_among_first_threads() ? job.columns : 0;
  float sum = 0.0F;
  if (has_whole_runs(job.from, job.columns)) {
    for (int first = thread_index() * kRunColumns; first < columns;
         first += kBlockThreads * kRunColumns) {
      const Run run = load_dense_run(address_at(job.from, row, first), job.from.dtype);
      UNROLL
      for (int i = 0; i < kRunColumns; ++i)
        sum += (run.levels[i] - mean) * (squares ? run.levels[i] - mean : 1.0F);
    }
  } else {
    for (int column = thread_index(); column < columns; column += kBlockThreads) {
      const float x = load_at(job.from, row, column) - mean;
      sum += x * (squares ? x : 1.0F);
    }
  }
  return reduce_block(sum, false) / float(job.columns);
}

struct Moments {
  float mean;
  float divisor;
};

DEVICE Moments measure_row(NormJob job, int row) {
  Moments found;
  found.mean = 0.0F;
  found.divisor = 1.0F;
  if (job.centres != 0) found.mean = average_row(job, row, 0.0F, false);
  if (job.divides != 0) {
    const float variance = average_row(job, row, found.mean, true);
    // Dividing by infinity would hide an overflow behind a row of zeros.
    found.divisor = is_infinite(variance) ? not_a_number() : square_root(variance + job.epsilon);
  }
  return found;
}

DEVICE float normalized(NormJob job, Moments moments, int column, float x) {
  x = (x - moments.mean) / moments.divisor;
  if (!is_null(job.gain)) x = rounded_product(x, load_float(job.gain, column));
  return is_null(job.bias) ? x : x + load_float(job.bias, column);
}

DEVICE void normalize_rows(NormJob job) {
  const int row = block_index();
  Moments moments = measure_row(job, row);
  if (is_null(job.to.start)) {
    if (thread_index() == 0) store_float(job.divisors, row, moments.divisor);
    return;
  }
  if (!is_null(job.divisors)) moments.divisor = load_float(job.divisors, row);
  for (int column = thread_index(); column < job.columns; column += kBlockThreads)
    store_at(job.to, row, column, normalized(job, moments, column, load_at(job.from, row, column)));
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
