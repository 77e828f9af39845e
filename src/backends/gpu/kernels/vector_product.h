// Packed weights times a few vectors. A team of threads takes kTeamRows rows, and its threads take
// pairs of runs in turn, so together they read a row front to back.

/// The input that meets one run of a matrix's stored columns, with zeros past the end.
DEVICE Run load_input_run(Address row, int dtype, MatrixHeader matrix, int index) {
  const int first = index * kRunColumns;
  if (is_null(matrix.column_order) && matrix.columns % kRunColumns == 0)
    return load_dense_run(element_address(row, dtype, Address(first)), dtype);
  Run run;
  run.scale = 1.0F;
  run.offset = 0.0F;
  UNROLL
  for (int i = 0; i < kRunColumns; ++i) {
    run.levels[i] = 0.0F;
    if (first + i < matrix.columns)
      run.levels[i] = load_element(row, dtype, Address(true_column(matrix, first + i)));
  }
  return run;
}

/// As load_codes(), for one of the two runs in 16 bytes of 4-bit codes.
DEVICE Words codes_of_half(Words both, bool is_second) {
  Words codes;
  codes.at[0] = is_second ? both.at[2] : both.at[0];
  codes.at[1] = codes.at[0] >> 16;
  codes.at[2] = is_second ? both.at[3] : both.at[1];
  codes.at[3] = codes.at[2] >> 16;
  return codes;
}

/// The dtype is that of the input.
FOR_EACH_DTYPE DEVICE void multiply_vectors(VectorJob job) {
  // The vectors of one block of rows are neighbours, so that they find the weights in the cache.
  const int vector = block_index() % job.vectors;
  const int block = block_index() / job.vectors;
  PlaneJob plane = job.first;
  if (block >= job.second.first_block) plane = job.second;
  if (block >= job.third.first_block) plane = job.third;

  const int task = ((block - plane.first_block) * kBlockThreads + thread_index()) / job.team;
  const int member = thread_index() % job.team;
  const int head_tasks = ceil_div(plane.head_width, kTeamRows);
  const int head = task / head_tasks;
  const int first_in_head = task % head_tasks * kTeamRows;
  const int first_row = head / plane.group * plane.head_width + first_in_head;
  const int rows = head < job.heads ? lesser(kTeamRows, plane.head_width - first_in_head) : 0;

  int from_row = vector * job.heads + head;
  int to_row = vector;
  if (!is_null(job.chosen)) {
    plane.matrix = load_two_words(plane.matrix + Address(8 * int(load_float(job.chosen, vector))));
    to_row = load_int(job.slots, vector);
    from_row = job.choices > 0 ? vector / job.choices : to_row;
  }
  const MatrixHeader matrix = load_header(plane.matrix);
  const Address from =
      element_address(job.from.start, kDtype, index_of(from_row, job.from.stride, 0));

  float sums[kTeamRows];
  UNROLL
  for (int row = 0; row < kTeamRows; ++row) sums[row] = 0.0F;
  const int runs = rows > 0 ? ceil_div(matrix.columns, kRunColumns) : 0;
  const bool is_dense = matrix.kind == kDenseKind;
  for (int first = 2 * member; first < runs; first += 2 * job.team) {
    Address starts[kTeamRows];
    Words nibbles[kTeamRows];  // One load gives both runs of 4-bit codes.
    UNROLL
    for (int row = 0; row < kTeamRows; ++row) {
      starts[row] = row_address(matrix, first_row + lesser(row, rows - 1));
      nibbles[row] = load_four_words(starts[row] + Address(matrix.bits == 4 ? 8 * first : 0));
    }
    for (int index = first; index < lesser(first + 2, runs); ++index) {
      const Run x = load_input_run(from, kDtype, matrix, index);
      float total = 0.0F;
      UNROLL
      for (int i = 0; i < kRunColumns; ++i) total += x.levels[i];
      UNROLL
      for (int row = 0; row < kTeamRows; ++row) {
        const Run weights =
            is_dense ? load_dense_run(
                           element_address(starts[row], matrix.dtype, Address(index * kRunColumns)),
                           matrix.dtype)
                     : decode_codes(matrix, starts[row], index,
                                    matrix.bits == 4 ? codes_of_half(nibbles[row], index > first)
                                                     : load_codes(starts[row], index, matrix.bits));
        float product = 0.0F;
        UNROLL
        for (int i = 0; i < kRunColumns; ++i) product += weights.levels[i] * x.levels[i];
        sums[row] += weights.scale * product + weights.offset * total;
      }
    }
  }

  UNROLL
  for (int row = 0; row < kTeamRows; ++row) {
    float sum = reduce_team(sums[row], false, job.team);
    if (member == 0 && row < rows) {
      const int column = head * plane.head_width + first_in_head + row;
      if (!is_null(plane.bias)) sum += load_float(plane.bias, first_row + row);
      if (job.accumulates != 0)
        sum = round_to(sum, plane.to.dtype) + load_at(plane.to, to_row, column);
      store_at(plane.to, to_row, column, sum);
    }
  }
}
