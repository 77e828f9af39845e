// Reads a resident matrix a run of columns at a time. A layout's fields are the same for a whole
// block, so the branches on them never diverge, and a width is only a shift.

/// Field `index` of a stream of fields of up to 16 bits.
DEVICE uint read_field(Address stream, int index, int bits) {
  const int shift = index * bits & 31;
  const Address word = stream + Address(uint(index * bits) >> 5 << 2);
  uint field = load_word(word) >> shift;
  // The next word is loaded whether or not this field reaches it, so that threads do not diverge.
  if ((bits & (bits - 1)) != 0) field |= load_word(word + 4U) << 1 << (31 - shift);
  return field & ((1U << bits) - 1U);
}

/// A run's codes, four at the bottom of each word.
DEVICE Words load_codes(Address row, int run, int bits) {
  if (bits == 8) return load_four_words(row + Address(16 * run));
  Address low = Address(0);
  Address high = Address(0);
  if (bits == 4) {
    low = load_two_words(row + Address(8 * run));
  } else if (bits > 0) {
    const int first_byte = 2 * bits * run;
    const Address word = row + Address(first_byte / 4 * 4);
    low = Address(load_word(word)) | Address(load_word(word + 4U)) << 32;
    high = Address(load_word(word + 8U));
    if (first_byte % 4 != 0) {
      low = low >> 16 | high << 48;
      high >>= 16;
    }
  }
  const Address rest = bits > 4 ? low >> (8 * bits) | high << (64 - 8 * bits) : low >> (8 * bits);
  Words codes;
  codes.at[0] = uint(low);
  codes.at[1] = uint(low >> (4 * bits));
  codes.at[2] = uint(rest);
  codes.at[3] = uint(rest >> (4 * bits));
  return codes;
}

DEVICE uint code_at(Words codes, int column, int bits) {
  return codes.at[column / 4] >> (column % 4 * bits) & ((1U << bits) - 1U);
}

DEVICE float float_from_e4m3(uint code) {
  const uint size = code & 127U;
  float value = size < 8U ? float(size) / 512.0F : float_from_bits((size + 960U) << 20);
  if (size == 127U) value = not_a_number();
  return code >= 128U ? -value : value;
}

DEVICE float sub_scale_of(MatrixHeader matrix, uint field) {
  if (matrix.sub_scale == kOddSubScale) return float(2U * field + 1U);
  if (matrix.sub_scale == kE8m0SubScale)
    return float_from_bits(field == 0U ? 0x400000U : field << 23);
  if (matrix.sub_scale == kE4m3SubScale) return float_from_e4m3(field);
  return float(int(field) - matrix.sub_zero);
}

/// The codebook entries that a grid gives a run, four to a word, with any stored bit as bit 3.
DEVICE Words grid_codes(MatrixHeader matrix, Address row, int run, Words stored) {
  Words codes;
  UNROLL
  for (int quad = 0; quad < 4; ++quad) {
    const int column = run * kRunColumns + 4 * quad;
    const uint index =
        read_field(row + Address(matrix.indices_at), column / matrix.grid_width, matrix.index_bits);
    const uint entry = uint(load_int(matrix.grid, int(index))) >> (column % matrix.grid_width);
    codes.at[quad] = entry & 0x0f0f0f0fU;
    UNROLL
    for (int i = 0; i < 4; ++i)
      codes.at[quad] |= code_at(stored, 4 * quad + i, matrix.bits) << (8 * i + 3);
  }
  return codes;
}

DEVICE Run decode_levels(MatrixHeader matrix, Address row, int index, Words codes) {
  Run run;
  if (matrix.kind == kIntegerKind) {
    UNROLL
    for (int i = 0; i < kRunColumns; ++i)
      run.levels[i] = level_of(code_at(codes, i, matrix.bits), matrix.zero);
  } else if (matrix.kind == kCodebookKind) {
    const int bits = matrix.grid_width > 0 ? 8 : matrix.bits;
    if (matrix.grid_width > 0) codes = grid_codes(matrix, row, index, codes);
    UNROLL
    for (int i = 0; i < kRunColumns; ++i)
      run.levels[i] = load_float(matrix.codebook, int(code_at(codes, i, bits)));
  } else {
    UNROLL
    for (int i = 0; i < kRunColumns; ++i) run.levels[i] = float_from_e4m3(code_at(codes, i, 8));
  }
  run.scale = 1.0F;
  run.offset = 0.0F;
  return run;
}

struct Scaling {
  float scale;
  float offset;
};

/// That of the run in which a column of a quantized row lies.
DEVICE Scaling scaling_at(MatrixHeader matrix, Address row, int column) {
  const int group = column >> matrix.group_shift;
  const Address scales = row + Address(matrix.scales_at);
  const Address subs = row + Address(matrix.subs_at);
  Scaling found;
  found.scale = load_element(scales, matrix.dtype, Address(group << matrix.has_offset));
  found.offset = 0.0F;
  if (matrix.has_offset != 0)
    found.offset = load_element(scales, matrix.dtype, Address(2 * group + 1));
  if (matrix.has_zero_points != 0)
    found.offset = rounded_product(-found.scale, float(read_field(subs, group, 8)));
  if (matrix.sub_shift > 0) {
    const uint fields =
        read_field(subs, column >> matrix.sub_shift, matrix.sub_bits << matrix.has_offset);
    found.scale =
        rounded_product(found.scale, sub_scale_of(matrix, fields & ((1U << matrix.sub_bits) - 1U)));
    found.offset = rounded_product(found.offset, float(fields >> matrix.sub_bits));
  }
  return found;
}

DEVICE Address row_address(MatrixHeader matrix, int row) {
  return matrix.first_row + index_of(row, matrix.row_bytes, 0);
}

/// A run of a quantized row, from its codes.
DEVICE Run decode_codes(MatrixHeader matrix, Address row, int index, Words codes) {
  Run run = decode_levels(matrix, row, index, codes);
  const Scaling scaling = scaling_at(matrix, row, index * kRunColumns);
  run.scale = scaling.scale;
  run.offset = scaling.offset;
  return run;
}

DEVICE Run decode_run(MatrixHeader matrix, Address row, int index) {
  if (matrix.kind != kDenseKind)
    return decode_codes(matrix, row, index, load_codes(row, index, matrix.bits));
  return load_dense_run(element_address(row, matrix.dtype, Address(index * kRunColumns)),
                        matrix.dtype);
}

/// The column that a stored one stands for.
DEVICE int true_column(MatrixHeader matrix, int column) {
  return is_null(matrix.column_order) ? column : load_int(matrix.column_order, column);
}

/// With the roundings of decode_fields(). The dtype is that of the result.
FOR_EACH_DTYPE DEVICE void decode_rows(DecodeJob job) {
  const int row = global_thread() / job.runs;
  const int index = global_thread() % job.runs;
  if (row >= job.rows) return;
  const MatrixHeader matrix = load_header(job.matrix);
  const int stored_row = is_null(job.ids) ? job.first_row + row : load_int(job.ids, row);
  Run run = decode_run(matrix, row_address(matrix, stored_row), index);
  UNROLL
  for (int i = 0; i < kRunColumns; ++i)
    run.levels[i] = rounded_sum(rounded_product(run.scale, run.levels[i]), run.offset);
  if (job.transposes == 0 && is_null(matrix.column_order) &&
      has_whole_runs(job.to, matrix.columns)) {
    store_dense_run(address_at(job.to, row, index * kRunColumns), kDtype, run);
    return;
  }
  UNROLL
  for (int i = 0; i < kRunColumns; ++i) {
    if (index * kRunColumns + i < matrix.columns) {
      const int column = true_column(matrix, index * kRunColumns + i);
      const Address place = job.transposes != 0 ? index_of(column, job.to.stride, row)
                                                : index_of(row, job.to.stride, column);
      store_element(job.to.start, kDtype, place, run.levels[i]);
    }
  }
}
