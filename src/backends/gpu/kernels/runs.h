// Runs of neighbouring elements, which are loaded and stored 16 bytes at a time.

/// weight = scale · level + offset
struct Run {
  float levels[kRunColumns];
  float scale;
  float offset;
};

/// kRunColumns elements, from a 16-byte boundary.
DEVICE Run load_dense_run(Address start, int dtype) {
  Run run;
  run.scale = 1.0F;
  run.offset = 0.0F;
  if (dtype == kF32) {
    UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      const Words words = load_four_words(start + Address(16 * quad));
      UNROLL
      for (int i = 0; i < 4; ++i) run.levels[4 * quad + i] = float_from_bits(words.at[i]);
    }
    return run;
  }
  UNROLL
  for (int quad = 0; quad < 2; ++quad) {
    const Words words = load_four_words(start + Address(16 * quad));
    UNROLL
    for (int i = 0; i < 8; ++i)
      run.levels[8 * quad + i] = widen_half(words.at[i / 2] >> (i % 2 * 16) & 0xffffU, dtype);
  }
  return run;
}

/// Stores the levels.
DEVICE void store_dense_run(Address start, int dtype, Run run) {
  Words words;
  if (dtype == kF32) {
    UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      UNROLL
      for (int i = 0; i < 4; ++i) words.at[i] = bits_of_float(run.levels[4 * quad + i]);
      store_four_words(start + Address(16 * quad), words);
    }
    return;
  }
  UNROLL
  for (int quad = 0; quad < 2; ++quad) {
    UNROLL
    for (int i = 0; i < 4; ++i) {
      words.at[i] = narrow_to_half(run.levels[8 * quad + 2 * i], dtype) |
                    narrow_to_half(run.levels[8 * quad + 2 * i + 1], dtype) << 16;
    }
    store_four_words(start + Address(16 * quad), words);
  }
}

DEVICE Address address_at(Rows rows, int row, int column) {
  return element_address(rows.start, rows.dtype, index_of(row, rows.stride, column));
}

/// Whether every row is whole runs on 16-byte boundaries.
DEVICE bool has_whole_runs(Rows rows, int columns) {
  return (uint(rows.start) & 15U) == 0U && (rows.stride | columns) % kRunColumns == 0;
}
