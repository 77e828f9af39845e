// Recurrences, for a device that has only the core: the host computes them.

#include <algorithm>
#include <cmath>

#include "backends/tensors.h"

namespace bitlens {
namespace {

float host_sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float host_silu(float x) { return x * host_sigmoid(x); }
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
    values[i] = sum;
  }
  const DeviceTensor sums(*this, values);
  activate(convolution.nonlinearity, sums, nullptr);
  copy(sums.with_columns(channels), convolution.values);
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

void Backend::linear_attention(const LinearAttention& job) {
  const int64_t heads = job.decay.columns;
  const int64_t key_heads = job.keys.columns / job.key_width;
  const int64_t width = job.values.columns / heads;
  const int64_t size = heads * job.key_width * width;
  const std::vector<float> queries = read_to_host(*this, job.queries);
  const std::vector<float> keys = read_to_host(*this, job.keys);
  const std::vector<float> decay = read_to_host(*this, job.decay);
  const std::vector<float> strength =
      read_to_host(*this, floats_of(job.strength), job.decay.size());
  const std::vector<float> skip = read_to_host(*this, job.skip, heads);
  const std::vector<float> rates = read_to_host(*this, job.rates, heads);
  const std::vector<float> bias = read_to_host(*this, job.decay_bias, heads);
  std::vector<float> state = read_to_host(*this, job.state, size);
  std::vector<float> values = read_to_host(*this, job.values);
  for (int64_t row = 0; row < job.decay.size(); ++row) {  // A row is one head of one token.
    const int64_t head = row % heads;
    const int64_t key_head = job.is_tiled ? head % key_heads : head * key_heads / heads;
    const int64_t first = (row / heads * key_heads + key_head) * job.key_width;
    const float step = host_softplus(decay[row] + bias[head]);
    const float alpha = std::exp(rates[head] * step);
    for (int64_t column = 0; column < width; ++column) {
      float* own = &state[head * job.key_width * width + column];
      float& value = values[row * width + column];
      float recalled = 0;
      for (int64_t i = 0; i < job.key_width; ++i) recalled += keys[first + i] * own[i * width];
      const float change = job.strength.data != nullptr
                               ? host_sigmoid(strength[row]) * (value - alpha * recalled)
                               : step * value;
      value *= skip[head];
      for (int64_t i = 0; i < job.key_width; ++i) {
        own[i * width] = alpha * own[i * width] + keys[first + i] * change;
        value += queries[first + i] * own[i * width];
      }
    }
  }
  write(values.data(), job.output);
  write(state.data(), view_of_floats(job.state, size));
}

}  // namespace bitlens
