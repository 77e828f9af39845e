// What the kernels share, over the dialect of their device; see kernels.h.

DEVICE float minus_infinity() { return float_from_bits(0xff800000U); }
DEVICE float not_a_number() { return float_from_bits(0x7fc00000U); }
DEVICE bool is_nan(float x) { return (bits_of_float(x) & 0x7fffffffU) > 0x7f800000U; }
DEVICE bool is_infinite(float x) { return (bits_of_float(x) & 0x7fffffffU) == 0x7f800000U; }
DEVICE int ceil_div(int count, int size) { return (count + size - 1) / size; }

DEVICE uint bf16_from_float(float x) {
  const uint bits = bits_of_float(x);
  return is_nan(x) ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
}

DEVICE float widen_half(uint bits, int dtype) {
  return dtype == kBf16 ? float_from_bits(bits << 16) : float_from_f16(bits);
}

DEVICE uint narrow_to_half(float x, int dtype) {
  return dtype == kBf16 ? bf16_from_float(x) : f16_from_float(x);
}

DEVICE float round_to(float x, int dtype) {
  return dtype == kF32 ? x : widen_half(narrow_to_half(x, dtype), dtype);
}

DEVICE Address element_address(Address start, int dtype, Address index) {
  return start + (index << (dtype == kF32 ? 2 : 1));
}

DEVICE float load_element(Address start, int dtype, Address index) {
  const Address place = element_address(start, dtype, index);
  return dtype == kF32 ? float_from_bits(load_word(place)) : widen_half(load_half(place), dtype);
}

DEVICE void store_element(Address start, int dtype, Address index, float x) {
  const Address place = element_address(start, dtype, index);
  if (dtype == kF32) {
    store_word(place, bits_of_float(x));
  } else {
    store_half(place, narrow_to_half(x, dtype));
  }
}

DEVICE Address index_of(int row, int stride, int column) {
  return Address(row) * Address(stride) + Address(column);
}

DEVICE float load_at(Rows rows, int row, int column) {
  return load_element(rows.start, rows.dtype, index_of(row, rows.stride, column));
}

DEVICE void store_at(Rows rows, int row, int column, float x) {
  store_element(rows.start, rows.dtype, index_of(row, rows.stride, column), x);
}

DEVICE float load_float(Address start, int index) {
  return load_element(start, kF32, Address(index));
}
DEVICE void store_float(Address start, int index, float x) {
  store_element(start, kF32, Address(index), x);
}
DEVICE int load_int(Address start, int index) {
  return int(load_word(start + Address(index) * 4U));
}
DEVICE bool is_null(Address address) { return address == Address(0); }

/// A thread's element, when each row has blocks of its own. The column may be past the row's end.
struct Place {
  int row;
  int column;
};

DEVICE Place place_in(int block, int columns) {
  const int blocks = ceil_div(columns, kBlockThreads);
  Place place;
  place.row = block / blocks;
  place.column = block % blocks * kBlockThreads + thread_index();
  return place;
}

DEVICE Place own_place(int columns) { return place_in(block_index(), columns); }

DEVICE int global_thread() { return block_index() * kBlockThreads + thread_index(); }
DEVICE int group_index() { return thread_index() / kGroupThreads; }
DEVICE int lane_index() { return thread_index() % kGroupThreads; }

DEVICE float reduce_group(float x, bool takes_largest) {
  return reduce_team(x, takes_largest, kGroupThreads);
}

SHARED float group_results[kBlockGroups];

/// The sum or the largest of the block's values. Every thread must call it, and gets the result.
/// In a larger block, only the values of the first kBlockThreads count.
DEVICE float reduce_block(float x, bool takes_largest) {
  if (is_among_first_threads()) {
    const float own = reduce_group(x, takes_largest);
    if (lane_index() == 0) group_results[group_index()] = own;
  }
  synchronize_block();
  float result = group_results[0];
  for (int group = 1; group < kBlockGroups; ++group)
    result = takes_largest ? larger(result, group_results[group]) : result + group_results[group];
  synchronize_block();
  return result;
}

// GLSL has no erf, and promises little of its tanh and log, so these rest on exp alone.

DEVICE float decay_of(float x) { return exponential(x < 0.0F ? x : -x); }

DEVICE float logistic(float x) {
  const float decay = decay_of(x);
  return (x < 0.0F ? decay : 1.0F) / (1.0F + decay);
}

/// cap · tanh(x / cap), or x if `cap` is 0. Infinity gives NaN, so that a cap hides no overflow.
DEVICE float capped(float x, float cap) {
  if (cap == 0.0F) return x;
  const float decay = decay_of(2.0F * x / cap);
  const float size = cap * (1.0F - decay) / (1.0F + decay);
  return is_infinite(x) ? not_a_number() : x < 0.0F ? -size : size;
}

/// ln(1 + u) is 2 · artanh(z) for z = u / (2 + u).
DEVICE float soft_plus(float x) {
  const float z = decay_of(x) / (2.0F + decay_of(x));
  float series = 0.0F;
  for (int odd = 13; odd > 0; odd -= 2) series = series * z * z + 1.0F / float(odd);
  return (x < 0.0F ? 0.0F : x) + 2.0F * z * series;
}

/// The standard normal CDF, from Abramowitz and Stegun's erf, 7.1.26.
DEVICE float normal_cdf(float x) {
  const float z = (x < 0.0F ? -x : x) * 0.70710678F;
  const float t = 1.0F / (1.0F + 0.3275911F * z);
  const float series =
      0.254829592F +
      t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F)));
  const float tail = 0.5F * t * series * exponential(-z * z);
  return x < 0.0F ? tail : 1.0F - tail;
}

DEVICE float activated(int nonlinearity, float x) {
  if (nonlinearity == kSilu) return x * logistic(x);
  if (nonlinearity == kGeluTanh) return x * logistic(1.59576912F * (x + 0.044715F * x * x * x));
  if (nonlinearity == kGeluErf) return x * normal_cdf(x);
  if (nonlinearity == kRelu) return x < 0.0F ? 0.0F : x;
  if (nonlinearity == kReluSquared) return x < 0.0F ? 0.0F : x * x;
  if (nonlinearity == kSigmoid) return logistic(x);
  if (nonlinearity == kIdentity) return x;
  const float held = x > float(kClampedSiluLimit) ? float(kClampedSiluLimit) : x;
  return held * logistic(1.702F * held);
}

/// The factor that `up` gives to a gate with this nonlinearity.
DEVICE float gated_factor(int nonlinearity, float up) {
  if (nonlinearity != kClampedSilu) return up;
  const float limit = float(kClampedSiluLimit);
  return (up > limit ? limit : up < -limit ? -limit : up) + 1.0F;
}
