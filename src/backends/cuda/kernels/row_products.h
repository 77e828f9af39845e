// A warp multiplies kTeamRows rows by up to kTokens prepared inputs. Its lanes take the chunks in
// turn, and each adds to its own sums.

template <int kTokens>
struct RowProducts {
  Address rows[kTeamRows];
  Prepared input;  ///< The first token's.
  int tokens;
  float sums[kTokens][kTeamRows];
};

/// A chunk's codes as signed bytes, four to a word.
struct Bytes {
  uint at[kChunkColumns / 4];
};

/// 8-bit codes lose this much, to fit a signed byte.
constexpr int kByteBias = 128;

template <int kBits>
DEVICE Bytes load_bytes(Address row, int chunk) {
  const Address start = row + static_cast<uint>(4 * kBits * chunk);
  uint words[kBits + 1] = {};
  UNROLL
  for (int i = 0; i < kBits; i += kBits % 4 == 0 ? 4 : kBits % 2 == 0 ? 2 : 1) {
    if constexpr (kBits % 4 == 0) {
      const Words quad = load_four_words(start + 4 * i);
      UNROLL
      for (int j = 0; j < 4; ++j) words[i + j] = quad.at[j];
    } else if constexpr (kBits % 2 == 0) {
      const Address pair = load_two_words(start + 4 * i);
      words[i] = static_cast<uint>(pair);
      words[i + 1] = static_cast<uint>(pair >> 32);
    } else {
      words[i] = load_word(start + 4 * i);
    }
  }
  Bytes bytes;
  UNROLL
  for (int i = 0; i < kChunkColumns / 4; ++i) {
    if constexpr (kBits == 8) {
      bytes.at[i] = words[i] ^ 0x80808080U;
    } else if constexpr (kBits == 4) {
      bytes.at[i] = __byte_perm(words[i / 2] & 0x0f0f0f0fU, words[i / 2] >> 4 & 0x0f0f0f0fU,
                                i % 2 == 0 ? 0x5140 : 0x7362);
    } else {
      constexpr uint kMask = ((1U << kBits) - 1) * 0x10001U;
      const int bit = 4 * kBits * i;
      const uint four = __funnelshift_r(words[bit / 32], words[bit / 32 + 1], bit % 32);
      const uint pairs = __byte_perm(four, four >> 2 * kBits, 0x5410);
      bytes.at[i] = (pairs & kMask) | (pairs >> kBits & kMask) << 8;
    }
  }
  return bytes;
}

DEVICE Bytes load_bytes(Address row, int chunk, int bits) {
  switch (bits) {
    case 2: return load_bytes<2>(row, chunk);
    case 3: return load_bytes<3>(row, chunk);
    case 4: return load_bytes<4>(row, chunk);
    case 5: return load_bytes<5>(row, chunk);
    case 6: return load_bytes<6>(row, chunk);
    default: return load_bytes<8>(row, chunk);
  }
}

/// The scaling of each half of a chunk, for levels that are `step` · (code − `zero`).
struct ChunkScaling {
  ChunkScaling() = default;

  DEVICE ChunkScaling(const MatrixHeader& matrix, Address row, int chunk, float step, float zero) {
    halves[0] = halves[1] = scaling_at(matrix, row, chunk * kChunkColumns);
    if (1 << matrix.sub_shift == kRunColumns)
      halves[1] = scaling_at(matrix, row, chunk * kChunkColumns + kRunColumns);
    UNROLL
    for (Scaling& half : halves)
      half = {rounded_product(half.scale, step), fmaf(half.scale, -zero, half.offset)};
  }

  /// `about` is the input's last quad, and `front` and `back` are the halves' dot products.
  DEVICE float add_to(float sum, uint4 about, float front, float back) const {
    const float product = fmaf(halves[0].scale, front, rounded_product(halves[1].scale, back));
    sum = fmaf(halves[0].offset, float_from_bits(about.y), sum);
    sum = fmaf(halves[1].offset, float_from_bits(about.z), sum);
    return fmaf(product, float_from_bits(about.x), sum);
  }

  Scaling halves[2];
};

/// sum + two 16-bit inputs times the low, or the high, two bytes of `codes`.
DEVICE int dot_low(uint inputs, uint codes, int sum) {
  return __dp2a_lo(static_cast<int>(inputs), static_cast<int>(codes), sum);
}
DEVICE int dot_high(uint inputs, uint codes, int sum) {
  return __dp2a_hi(static_cast<int>(inputs), static_cast<int>(codes), sum);
}

template <int kTokens>
DEVICE void multiply_integers(const MatrixHeader& matrix, RowProducts<kTokens>& work) {
  const int chunks = work.input.chunks;
  const auto zero = static_cast<float>(matrix.zero - (matrix.bits == 8 ? kByteBias : 0));
  NO_UNROLL
  for (int chunk = lane_index(); chunk < chunks; chunk += kGroupThreads) {
    Bytes codes[kTeamRows];
    ChunkScaling scaling[kTeamRows];
    UNROLL
    for (int row = 0; row < kTeamRows; ++row)
      codes[row] = load_bytes(work.rows[row], chunk, matrix.bits);
    UNROLL
    for (int row = 0; row < kTeamRows; ++row)
      scaling[row] = ChunkScaling(matrix, work.rows[row], chunk, 1, zero);
    UNROLL
    for (int token = 0; token < kTokens; ++token) {
      if (token >= work.tokens) break;
      const uint4* input = work.input.integers + first_quad_of(chunk, kIntegerGroup<kTokens>) +
                           token * kTokenQuads * kGroupThreads;
      int dots[kTeamRows][2] = {};
      UNROLL
      for (int quad = 0; quad < kChunkThreads; ++quad) {
        const uint4 x = input[quad * kGroupThreads];
        UNROLL
        for (int row = 0; row < kTeamRows; ++row) {
          int& dot = dots[row][quad / 2];
          dot = dot_high(x.y, codes[row].at[2 * quad], dot_low(x.x, codes[row].at[2 * quad], dot));
          dot = dot_high(x.w, codes[row].at[2 * quad + 1],
                         dot_low(x.z, codes[row].at[2 * quad + 1], dot));
        }
      }
      const uint4 about = input[kChunkThreads * kGroupThreads];
      UNROLL
      for (int row = 0; row < kTeamRows; ++row) {
        work.sums[token][row] =
            scaling[row].add_to(work.sums[token][row], about, static_cast<float>(dots[row][0]),
                                static_cast<float>(dots[row][1]));
      }
    }
  }
}

/// For a matrix of the common forms from kFirst up to kEnd. It tells the compiler which one it is.
template <int kFirst, int kEnd>
DEVICE void multiply_common(MatrixHeader matrix, RowProducts<1>& work) {
  if constexpr (kFirst + 1 < kEnd) {
    if (matrix.form != kFirst) return multiply_common<kFirst + 1, kEnd>(matrix, work);
  }
  constexpr Form kForm = common_form(kFirst);
  matrix.dtype = matrix.dtype == kBf16 ? kBf16 : kF16;
  matrix.bits = kForm.bits;
  matrix.has_offset = kForm.has_offset;
  matrix.has_zero_points = kForm.has_zero_points;
  matrix.sub_shift = kForm.sub_shift;
  matrix.sub_bits = kForm.sub_bits;
  matrix.sub_scale = 0;
  multiply_integers(matrix, work);
}

/// A 4-bit codebook as 16-bit integers of one step. Each pair of codes has a word: the two levels'
/// low bytes and then their high ones, all signed.
struct LevelTable {
  uint pairs[256];
  float step;
};

/// The whole block must call it, between barriers.
DEVICE void fill_table(const MatrixHeader& matrix, LevelTable& table) {
  constexpr float kHighestLevel = 127 * 256 + 127;
  if (thread_index() >= 256) return;
  float largest = 0;
  for (int code = 0; code < 16; ++code)
    largest = larger(largest, fabsf(load_float(matrix.codebook, code)));
  float factor = factor_to_15_bits(largest);
  if (largest * factor > kHighestLevel) factor /= 2;
  uint word = 0;
  for (int i = 0; i < 2; ++i) {
    const int level =
        __float2int_rn(load_float(matrix.codebook, thread_index() >> 4 * i & 15) * factor);
    word |= static_cast<uint>((level & 255) | ((level + 128) >> 8 & 255) << 16) << 8 * i;
  }
  table.pairs[thread_index()] = word;
  if (thread_index() == 0) table.step = 1.0F / factor;
}

/// A row at a time, as its levels take twice the registers of bytes.
template <int kTokens>
DEVICE void multiply_codebook(const MatrixHeader& matrix, const LevelTable& table,
                              RowProducts<kTokens>& work) {
  const int chunks = work.input.chunks;
  NO_UNROLL
  for (int chunk = lane_index(); chunk < chunks; chunk += kGroupThreads) {
    Words codes[kTeamRows];
    UNROLL
    for (int row = 0; row < kTeamRows; ++row)
      codes[row] = load_four_words(work.rows[row] + static_cast<uint>(16 * chunk));
    UNROLL
    for (int row = 0; row < kTeamRows; ++row) {
      const ChunkScaling scaling(matrix, work.rows[row], chunk, table.step, 0);
      uint levels[kChunkColumns / 2];
      UNROLL
      for (int i = 0; i < kChunkColumns / 2; ++i)
        levels[i] = table.pairs[codes[row].at[i / 4] >> (i % 4 * 8) & 255U];
      UNROLL
      for (int token = 0; token < kTokens; ++token) {
        if (token >= work.tokens) break;
        const uint4* input = work.input.integers + first_quad_of(chunk, kIntegerGroup<kTokens>) +
                             token * kTokenQuads * kGroupThreads;
        int low[2] = {};
        int high[2] = {};
        UNROLL
        for (int quad = 0; quad < kChunkThreads; ++quad) {
          const uint4 x = input[quad * kGroupThreads];
          const uint pairs[] = {x.x, x.y, x.z, x.w};
          UNROLL
          for (int i = 0; i < 4; ++i) {
            low[quad / 2] = dot_low(pairs[i], levels[4 * quad + i], low[quad / 2]);
            high[quad / 2] = dot_high(pairs[i], levels[4 * quad + i], high[quad / 2]);
          }
        }
        work.sums[token][row] =
            scaling.add_to(work.sums[token][row], input[kChunkThreads * kGroupThreads],
                           fmaf(256, static_cast<float>(high[0]), static_cast<float>(low[0])),
                           fmaf(256, static_cast<float>(high[1]), static_cast<float>(low[1])));
      }
    }
  }
}

/// For dense, FP8 and grid layouts, none of which has offsets. Lanes take runs in turn.
template <int kTokens>
DEVICE void multiply_floats(const MatrixHeader& matrix, RowProducts<kTokens>& work) {
  const int chunks = work.input.chunks;
  NO_UNROLL
  for (int index = lane_index(); index < 2 * chunks; index += kGroupThreads) {
    UNROLL
    for (int row = 0; row < kTeamRows; ++row) {
      const Run run = decode_run(matrix, work.rows[row], index);
      UNROLL
      for (int token = 0; token < kTokens; ++token) {
        if (token >= work.tokens) break;
        const uint4* input = work.input.floats + first_quad_of(index / 2, kFloatGroup<kTokens>) +
                             (token * kTokenQuads + index % 2 * 4) * kGroupThreads;
        float product = 0;
        UNROLL
        for (int quad = 0; quad < 4; ++quad) {
          const uint4 x = input[quad * kGroupThreads];
          const uint four[] = {x.x, x.y, x.z, x.w};
          UNROLL
          for (int i = 0; i < 4; ++i)
            product = fmaf(run.levels[4 * quad + i], float_from_bits(four[i]), product);
        }
        work.sums[token][row] = fmaf(run.scale, product, work.sums[token][row]);
      }
    }
  }
}
