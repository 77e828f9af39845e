#include "backends/plain.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace bitlens::testing::plain {

Bounded product(const Values& input, const Values& weights, int64_t columns, double levels) {
  constexpr int64_t kBlock = 32;
  Bounded result;
  for (int64_t x = 0; x < std::ssize(input); x += columns) {
    for (int64_t w = 0; w < std::ssize(weights); w += columns) {
      double sum = 0;
      double tolerance = 0;
      for (int64_t first = 0; first < columns; first += kBlock) {
        double largest_input = 0;
        double weight_mass = 0;
        for (int64_t i = first; i < std::min(columns, first + kBlock); ++i) {
          sum += double{input[x + i]} * weights[w + i];
          largest_input = std::max<double>(largest_input, std::abs(input[x + i]));
          weight_mass += std::abs(weights[w + i]);
        }
        // f32 rounding, and half a step of each quantized activation.
        tolerance += largest_input * weight_mass * (2e-6 + (levels > 0 ? 0.5 / levels : 0));
      }
      result.values.push_back(sum);
      result.tolerances.push_back(tolerance);
    }
  }
  return result;
}

Values transpose(const Values& matrix, int64_t columns) {
  const int64_t rows = std::ssize(matrix) / columns;
  Values output(matrix.size());
  for (int64_t i = 0; i < std::ssize(matrix); ++i)
    output[i % columns * rows + i / columns] = matrix[i];
  return output;
}

Values normalize(const Values& input, int64_t columns, const Values& gain, const Values& bias,
                 double epsilon, bool centre) {
  Values output;
  const auto count = static_cast<double>(columns);
  for (int64_t first = 0; first < std::ssize(input); first += columns) {
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; centre && i < columns; ++i) mean += input[first + i] / count;
    for (int64_t i = 0; i < columns; ++i) variance += std::pow(input[first + i] - mean, 2) / count;
    for (int64_t i = 0; i < columns; ++i) {
      const double normalized = (input[first + i] - mean) / std::sqrt(variance + epsilon);
      output.push_back(static_cast<float>(normalized * gain[i] + bias[i]));
    }
  }
  return output;
}

double activate(Nonlinearity f, double x) {
  switch (f) {
    case Nonlinearity::silu: return x / (1 + std::exp(-x));
    case Nonlinearity::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Nonlinearity::gelu_erf: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Nonlinearity::sigmoid: return 1 / (1 + std::exp(-x));
    case Nonlinearity::identity: return x;
    case Nonlinearity::clamped_silu:
      return std::min(x, 7.0) / (1 + std::exp(-1.702 * std::min(x, 7.0)));
    case Nonlinearity::relu_squared: return x * std::max(x, 0.0);
    case Nonlinearity::relu: break;
  }
  return std::max(x, 0.0);
}

double activate(Nonlinearity f, double gate, double up) {
  return activate(f, gate) * (f == Nonlinearity::clamped_silu ? std::clamp(up, -7.0, 7.0) + 1 : up);
}

Values rotate(const Values& heads, int64_t tokens, int64_t head_width, const Values& table,
              Pairing pairing) {
  const int64_t pairs = std::ssize(table) / tokens / 2;
  const int64_t columns = std::ssize(heads) / tokens;
  Values output = heads;
  for (int64_t head = 0; head < std::ssize(heads); head += head_width) {
    for (int64_t i = 0; i < pairs; ++i) {
      const double cosine = table[head / columns * 2 * pairs + i];
      const double sine = table[head / columns * 2 * pairs + pairs + i];
      const int64_t first = head + (pairing == Pairing::halves ? i : 2 * i);
      const int64_t second = first + (pairing == Pairing::halves ? pairs : 1);
      const double x = heads[first];
      const double y = heads[second];
      output[first] = static_cast<float>(x * cosine - y * sine);
      output[second] = static_cast<float>(y * cosine + x * sine);
    }
  }
  return output;
}

Values attend(const Values& q, const Values& k, const Values& v, HeadShape shape, double scale,
              int64_t window, double cap, const Values& last_keys, const Values& sinks) {
  Values output;
  for (int64_t query = 0; query < std::ssize(q) / shape.width; ++query) {
    const int64_t kv_head = query % shape.heads / (shape.heads / shape.kv_heads);
    std::vector<double> sums(shape.width);
    double total = sinks.empty() ? 0 : std::exp(double{sinks[query % shape.heads]});
    const int64_t last_key = last_keys.empty()
                                 ? query / shape.heads
                                 : static_cast<int64_t>(last_keys[query / shape.heads]);
    for (int64_t key = 0; key <= last_key; ++key) {
      if (window > 0 && key <= query / shape.heads - window) continue;
      const int64_t start = (key * shape.kv_heads + kv_head) * shape.width;
      double score = 0;
      for (int64_t i = 0; i < shape.width; ++i)
        score += double{q[query * shape.width + i]} * k[start + i];
      const double weight =
          std::exp(cap > 0 ? cap * std::tanh(score * scale / cap) : score * scale);
      for (int64_t i = 0; i < shape.width; ++i) sums[i] += weight * v[start + i];
      total += weight;
    }
    for (const double sum : sums) output.push_back(static_cast<float>(sum / total));
  }
  return output;
}

Values quantize_heads(const Values& heads, int64_t width) {
  Values held(heads.size());
  for (int64_t first = 0; first < std::ssize(heads);) {
    const int64_t end = first + std::min<int64_t>(32, width - first % width);
    float largest = 0;
    for (int64_t i = first; i < end; ++i) largest = std::max(largest, std::abs(heads[i]));
    // The least f16 that will do: it has 11 bits, and is a multiple of 2⁻²⁴.
    const float least = largest / 127;
    const float unit = std::ldexp(1.0F, std::ilogb(std::max(least, 0x1p-14F)) - 10);
    const float scale = std::ceil(least / unit) * unit;
    for (int64_t i = first; i < end && scale > 0; ++i)
      held[i] = std::nearbyint(heads[i] / scale) * scale;
    first = end;
  }
  return held;
}

Values convolve(const Values& input, const Values& kernel, const Values& bias, Nonlinearity f) {
  const int64_t channels = std::ssize(bias);
  const int64_t taps = std::ssize(kernel) / channels;
  Values output;
  for (int64_t i = 0; i < std::ssize(input); ++i) {
    double sum = bias[i % channels];
    for (int64_t back = 0; back < taps && back <= i / channels; ++back) {
      sum +=
          double{input[i - back * channels]} * kernel[(taps - 1 - back) * channels + i % channels];
    }
    output.push_back(static_cast<float>(activate(f, sum)));
  }
  return output;
}

Values scan(const ScanInputs& in) {
  const int64_t channels = std::ssize(in.skip);
  const int64_t states = std::ssize(in.decay) / channels;
  std::vector<double> state(in.decay.size());
  Values output;
  for (int64_t i = 0; i < std::ssize(in.values); ++i) {
    const double step = std::log1p(std::exp(double{in.steps[i]}));
    double sum = double{in.skip[i % channels]} * in.values[i];
    for (int64_t n = 0; n < states; ++n) {
      const int64_t own = n * channels + i % channels;
      const int64_t selected = i / channels * states + n;
      state[own] =
          std::exp(step * in.decay[own]) * state[own] + step * in.values[i] * in.b[selected];
      sum += state[own] * in.c[selected];
    }
    output.push_back(static_cast<float>(sum * activate(Nonlinearity::silu, in.gate[i])));
  }
  return output;
}

Values linear_attention(const LinearAttentionInputs& in) {
  const int64_t heads = std::ssize(in.rates);
  const int64_t tokens = std::ssize(in.decay) / heads;
  const int64_t width = std::ssize(in.values) / tokens / heads;
  const int64_t key_heads = std::ssize(in.keys) / tokens / in.key_width;
  std::vector<std::vector<double>> columns(heads * width, std::vector<double>(in.key_width));
  Values output;
  for (int64_t i = 0; i < std::ssize(in.values); ++i) {
    const int64_t head = i / width % heads;
    const int64_t key_head = in.is_tiled ? head % key_heads : head / (heads / key_heads);
    const int64_t first = (i / width / heads * key_heads + key_head) * in.key_width;
    const double step = std::log1p(std::exp(double{in.decay[i / width]} + in.decay_bias[head]));
    std::vector<double>& column = columns[i % columns.size()];
    for (double& element : column) element *= std::exp(in.rates[head] * step);
    const double error =
        in.values[i] - std::inner_product(column.begin(), column.end(), &in.keys[first], 0.0);
    const double change = in.strength.empty()
                              ? step * in.values[i]
                              : activate(Nonlinearity::sigmoid, in.strength[i / width]) * error;
    for (int64_t row = 0; row < in.key_width; ++row) column[row] += in.keys[first + row] * change;
    const double skipped = in.skip.empty() ? 0 : in.skip[head] * in.values[i];
    output.push_back(static_cast<float>(
        std::inner_product(column.begin(), column.end(), &in.queries[first], skipped)));
  }
  return output;
}

std::pair<Values, Values> route(const Values& scores, int64_t active, const Routing& routing,
                                const Values& bias, const Values& scales) {
  Values ranked = scores;
  for (size_t expert = 0; expert < bias.size(); ++expert) ranked[expert] += bias[expert];
  const int64_t size = std::ssize(scores) / routing.groups;
  Values merits(routing.groups);
  for (int64_t group = 0; group < routing.groups; ++group) {
    Values members(ranked.begin() + group * size, ranked.begin() + (group + 1) * size);
    std::ranges::sort(members, std::greater());
    merits[group] = members[0] + (size > 1 ? members[1] : 0);
  }
  for (int64_t expert = 0; expert < std::ssize(scores); ++expert) {
    const auto is_better = [&](float merit) { return merit > merits[expert / size]; };
    if (std::ranges::count_if(merits, is_better) >= routing.active_groups)
      ranked[expert] = -INFINITY;
  }

  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t expert) { return ranked[expert]; });
  order.resize(active);
  double total = routing.sum_epsilon;
  for (const size_t expert : order) total += scores[expert];
  std::pair<Values, Values> chosen;
  for (const size_t expert : order) {
    chosen.first.push_back(static_cast<float>(expert));
    chosen.second.push_back(
        static_cast<float>(scores[expert] / (routing.renormalizes ? total : 1) * routing.factor *
                           (scales.empty() ? 1 : scales[expert])));
  }
  return chosen;
}

}  // namespace bitlens::testing::plain
