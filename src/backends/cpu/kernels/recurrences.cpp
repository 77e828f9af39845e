// Mamba's two passes over time. A vector lane is a channel, so no sum crosses lanes.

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

}  // namespace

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
      write(values, i, apply(Nonlinearity::silu, sum));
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
