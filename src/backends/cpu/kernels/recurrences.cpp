// Passes over time. A vector lane is a channel, so no sum crosses lanes.

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/row_access.h"

namespace bitlens::cpu::BITLENS_ISA {
namespace {

Row token_row(const Tensor& tensor, int64_t token) {
  return {tensor.data + token * tensor.columns * size_of(tensor.dtype), tensor.dtype,
          tensor.columns};
}

Row state_row(float* state, int64_t index, int64_t channels) {
  return {reinterpret_cast<std::byte*>(state + index * channels), DType::f32, channels};
}

/// Linear attention on `kVectors` vectors of one head's columns, from `first` on. Their part of the
/// state stays in the L1 cache while the tokens pass. With `kIsWhole`, no vector passes the head's
/// end.
template <int kVectors, bool kIsWhole>
void attend_columns(const LinearAttention& job, int64_t head, int64_t first) {
  const int64_t heads = job.decay.columns;
  const int64_t key_width = job.key_width;
  const int64_t key_heads = job.keys.columns / key_width;
  const int64_t key_head = job.is_tiled ? head % key_heads : head * key_heads / heads;
  const int64_t width = job.values.columns / heads;
  float* const state = job.state + head * key_width * width;
  const auto read_state = [&](int64_t row, int64_t column) __attribute__((always_inline)) {
    return kIsWhole ? load<Floats>(state + row * width + column)
                    : read(state + row * width, width, column);
  };
  const auto head_row = [&](const Tensor& tensor, int64_t token) {
    return Row{tensor.data + (token * heads + head) * width * size_of(tensor.dtype), tensor.dtype,
               width};
  };

  for (int64_t token = 0; token < job.values.rows; ++token) {
    const int64_t start = (token * key_heads + key_head) * key_width;
    const float* query = reinterpret_cast<const float*>(job.queries.data) + start;
    const float* key = reinterpret_cast<const float*>(job.keys.data) + start;
    const float decay = reinterpret_cast<const float*>(job.decay.data)[token * heads + head];
    const Floats step = softplus(broadcast(decay + job.decay_bias[head]));
    const Floats alpha = exp_nonpositive(job.rates[head] * step);

    Floats change[kVectors] = {};
    Floats sums[kVectors];
    const auto* strengths = reinterpret_cast<const float*>(job.strength.data);
    for (int64_t i = 0; strengths != nullptr && i < key_width; ++i) {
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v)
        change[v] = multiply_add(read_state(i, first + v * kLanes), broadcast(key[i]), change[v]);
    }
    const Floats rate =
        strengths != nullptr ? sigmoid(broadcast(strengths[token * heads + head])) : step;
    BITLENS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats value = read(head_row(job.values, token), first + v * kLanes);
      change[v] = rate * (value - alpha * change[v]);
      sums[v] = job.skip != nullptr ? job.skip[head] * value : Floats{};
    }

    for (int64_t i = 0; i < key_width; ++i) {
      BITLENS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t column = first + v * kLanes;
        const Floats next =
            multiply_add(broadcast(key[i]), change[v], alpha * read_state(i, column));
        if constexpr (kIsWhole) {
          __builtin_memcpy(state + i * width + column, &next, sizeof(next));
        } else {
          write(state_row(state, i, width), column, next);
        }
        sums[v] = multiply_add(next, broadcast(query[i]), sums[v]);
      }
    }
    BITLENS_UNROLL
    for (int v = 0; v < kVectors; ++v)
      write(head_row(job.output, token), first + v * kLanes, sums[v]);
  }
}

}  // namespace

void linear_attention(const LinearAttention& job, int64_t head) {
  constexpr int kVectors = 4;
  const int64_t width = job.values.columns / job.decay.columns;
  int64_t first = 0;
  for (; first + kVectors * kLanes <= width; first += kVectors * kLanes)
    attend_columns<kVectors, true>(job, head, first);
  for (; first < width; first += kLanes) attend_columns<1, false>(job, head, first);
}

void convolve(const Convolution& convolution, int64_t first, int64_t end) {
  const int64_t channels = convolution.values.columns;
  const int64_t taps = convolution.taps;
  for (int64_t token = 0; token < convolution.values.rows; ++token) {
    const Row values = token_row(convolution.values, token);
    for (int64_t i = first; i < end; i += kLanes) {
      Floats sum = convolution.bias != nullptr ? read(convolution.bias, channels, i) : Floats{};
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Floats input =
            read(tap + 1 < taps ? state_row(convolution.history, tap + 1, channels) : values, i);
        write(state_row(convolution.history, tap, channels), i, input);
        sum = multiply_add(input, read(convolution.kernel + tap * channels, channels, i), sum);
      }
      write(values, i, apply(convolution.nonlinearity, sum));
    }
  }
}

void scan(const Scan& scan, int64_t first, int64_t end) {
  const int64_t channels = scan.values.columns;
  const int64_t states = scan.b.columns;
  for (int64_t token = 0; token < scan.values.rows; ++token) {
    const Row values = token_row(scan.values, token);
    const auto* b = reinterpret_cast<const float*>(scan.b.data) + token * states;
    const auto* c = reinterpret_cast<const float*>(scan.c.data) + token * states;
    for (int64_t i = first; i < end; i += kLanes) {
      const Floats input = read(values, i);
      const Floats step = softplus(read(token_row(scan.steps, token), i));
      Floats sum = input * read(scan.skip, channels, i);
      for (int64_t n = 0; n < states; ++n) {
        const Row state = state_row(scan.state, n, channels);
        const Floats kept = exp_nonpositive(step * read(scan.decay + n * channels, channels, i));
        const Floats next = multiply_add(kept, read(state, i), step * input * b[n]);
        write(state, i, next);
        sum = multiply_add(next, broadcast(c[n]), sum);
      }
      write(values, i, sum * apply(Nonlinearity::silu, read(token_row(scan.gate, token), i)));
    }
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
