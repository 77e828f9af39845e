// Recurrences, for a device that has only the core: the host computes them.

#include <algorithm>
#include <cmath>

#include "backends/tensors.h"

namespace bitlens {
namespace {

float host_silu(float x) { return x / (1 + std::exp(-x)); }
float host_softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

void Backend::convolve(const Convolution& convolution) {
  const int64_t channels = convolution.values.columns;
  const int64_t size = convolution.taps * channels;
  const std::vector<float> kernel = read_to_host(*this, convolution.kernel, size);
  const std::vector<float> bias = read_to_host(*this, convolution.bias, channels);
  std::vector<float> history = read_to_host(*this, convolution.history, size);
  std::vector<float> values = read_to_host(*this, convolution.values);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    float sum = bias[i % channels];
    for (int64_t tap = i % channels; tap < size; tap += channels) {
      history[tap] = tap + channels < size ? history[tap + channels] : values[i];
      sum += history[tap] * kernel[tap];
    }
    values[i] = host_silu(sum);
  }
  write(values.data(), convolution.values);
  write(history.data(), view_of_floats(convolution.history, size));
}

void Backend::scan(const Scan& scan) {
  const int64_t channels = scan.values.columns;
  const int64_t states = scan.b.columns;
  const std::vector<float> steps = read_to_host(*this, scan.steps);
  const std::vector<float> gate = read_to_host(*this, scan.gate);
  const std::vector<float> b = read_to_host(*this, scan.b);
  const std::vector<float> c = read_to_host(*this, scan.c);
  const std::vector<float> decay = read_to_host(*this, scan.decay, states * channels);
  const std::vector<float> skip = read_to_host(*this, scan.skip, channels);
  std::vector<float> state = read_to_host(*this, scan.state, states * channels);
  std::vector<float> values = read_to_host(*this, scan.values);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const float step = host_softplus(steps[i]);
    float sum = values[i] * skip[i % channels];
    for (int64_t n = 0; n < states; ++n) {
      const int64_t own = n * channels + i % channels;
      const int64_t selected = i / channels * states + n;
      state[own] = std::exp(step * decay[own]) * state[own] + step * values[i] * b[selected];
      sum += state[own] * c[selected];
    }
    values[i] = sum * host_silu(gate[i]);
  }
  write(values.data(), scan.values);
  write(state.data(), view_of_floats(scan.state, states * channels));
}

}  // namespace bitlens
