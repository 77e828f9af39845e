// Kernels that work on one row at a time.

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/row_access.h"

namespace bitlens::cpu::BITLENS_ISA {

namespace {

constexpr int twice_each_lane(int lane) { return lane / 2; }

void rotate_neighbours(Row head, const float* table, int64_t pairs) {
  Floats signs{};
  BITLENS_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) signs[lane] = lane % 2 == 0 ? -1 : 1;
  for (int64_t i = 0; i < head.size; i += kLanes) {
    const Floats cosine = permute<twice_each_lane>(read(table, pairs, i / 2));
    const Floats sine = permute<twice_each_lane>(read(table + pairs, pairs, i / 2));
    const Floats values = read(head, i);
    write(head, i, values * cosine + permute<partner_lane<1>>(values) * sine * signs);
  }
}

}  // namespace

void copy(Row from, Row to) {
  for (int64_t i = 0; i < from.size; i += kLanes) write(to, i, read(from, i));
}

void add(Row addend, float weight, Row sum) {
  for (int64_t i = 0; i < sum.size; i += kLanes)
    write(sum, i, read(sum, i) + weight * read(addend, i));
}

NormStatistics measure_norm(Row input, const Norm& norm) {
  const auto count = static_cast<float>(input.size);
  float mean = 0;
  if (norm.centre) {
    Floats sum{};
    for (int64_t i = 0; i < input.size; i += kLanes) sum += read(input, i);
    mean = sum_of_lanes(sum)[0] / count;
  }
  if (!norm.divides) return {mean, 1};
  Floats squares{};
  for (int64_t i = 0; i < input.size; i += kLanes) {
    const Floats centred = keep_lanes(read(input, i) - mean, input.size - i);
    squares = multiply_add(centred, centred, squares);
  }
  const float divisor = __builtin_sqrtf(sum_of_lanes(squares)[0] / count + norm.epsilon);
  // Dividing by infinity would hide an overflow behind a row of zeros.
  return {mean, __builtin_isinf(divisor) != 0 ? __builtin_nanf("") : divisor};
}

void normalize(Row input, const Norm& norm, NormStatistics statistics, DType dtype, Row output) {
  const float inverse = 1 / statistics.divisor;
  const float* gain = norm.gain;
  const float* bias = norm.bias;
  for (int64_t i = 0; i < input.size; i += kLanes) {
    Floats values = (read(input, i) - statistics.mean) * inverse;
    if (gain != nullptr) values *= read(gain, input.size, i);
    if (bias != nullptr) values += read(bias, input.size, i);
    write(output, i, round_to(dtype, values));
  }
}

void activate(Nonlinearity f, Row gate, Row up) {
  for (int64_t i = 0; i < gate.size; i += kLanes) {
    const Floats values = apply(f, read(gate, i));
    write(gate, i, up.data != nullptr ? values * gated_factor(f, read(up, i)) : values);
  }
}

void rotate(Row heads, int64_t head_width, const float* table, int64_t pairs, Pairing pairing) {
  const int64_t element = size_of(heads.dtype);
  for (int64_t start = 0; start < heads.size; start += head_width) {
    if (pairing == Pairing::adjacent) {
      rotate_neighbours({heads.data + start * element, heads.dtype, 2 * pairs}, table, pairs);
      continue;
    }
    const Row first{heads.data + start * element, heads.dtype, pairs};
    const Row second{first.data + pairs * element, heads.dtype, pairs};
    for (int64_t i = 0; i < pairs; i += kLanes) {
      const Floats cosine = read(table, pairs, i);
      const Floats sine = read(table + pairs, pairs, i);
      const Floats x = read(first, i);
      const Floats y = read(second, i);
      write(first, i, x * cosine - y * sine);
      write(second, i, y * cosine + x * sine);
    }
  }
}

void scale(Row values, float factor, float cap) {
  const float inverse_cap = cap > 0 ? 1 / cap : 0;
  for (int64_t i = 0; i < values.size; i += kLanes) {
    const Floats scaled = read(values, i) * factor;
    write(values, i, cap > 0 ? cap * hyperbolic_tangent(scaled * inverse_cap) : scaled);
  }
}

void softmax(float* values, int64_t count, float scale) {
  constexpr float kMinusInfinity = -__builtin_inff();
  const int64_t whole = count / kLanes * kLanes;
  const Floats scaled_tail = read(values, count, whole) * scale;
  Floats tail = keep_lanes(scaled_tail, count - whole, kMinusInfinity);

  // Four chains, because each maximum must wait for the one before.
  Floats chains[] = {tail, tail, tail, tail};
  int64_t next = 0;
  for (; next + 4 * kLanes <= whole; next += 4 * kLanes) {
    BITLENS_UNROLL
    for (int i = 0; i < 4; ++i)
      chains[i] = maximum(chains[i], load<Floats>(values + next + i * kLanes) * scale);
  }
  Floats largest = maximum(maximum(chains[0], chains[1]), maximum(chains[2], chains[3]));
  for (; next < whole; next += kLanes)
    largest = maximum(largest, load<Floats>(values + next) * scale);
  largest = largest_of_lanes(largest);

  // A key's lane is fixed by its position, so masked keys at the end leave the sum as it is.
  Floats sum{};
  for (int64_t i = 0; i < whole; i += kLanes) {
    const Floats weights = exp_nonpositive(load<Floats>(values + i) * scale - largest);
    store(weights, values + i);
    sum += weights;
  }
  tail = exp_nonpositive(tail - largest);
  const Floats inverse = 1 / sum_of_lanes(sum + tail);

  for (int64_t i = 0; i < whole; i += kLanes) store(load<Floats>(values + i) * inverse, values + i);
  write({reinterpret_cast<std::byte*>(values), DType::f32, count}, whole, tail * inverse);
}

}  // namespace bitlens::cpu::BITLENS_ISA
