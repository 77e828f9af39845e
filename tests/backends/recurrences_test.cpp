#include "backends/plain.h"
#include "backends/suite.h"

namespace bitlens::testing {
namespace {

TEST_P(Operations, ConvolutionMatchesThePlainTwinAcrossSteps) {
  const auto device = backend(Math::exact);
  check_property(15, [&] {
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    const int64_t channels = draw(1, 300);
    const int64_t taps = draw(1, 5);
    const int64_t cut = draw(1, 8);
    const OwnedTensor values(*device, dtype, 9, channels, random_values(random, 9 * channels));
    const OwnedTensor kernel(*device, DType::f32, taps, channels,
                             random_values(random, taps * channels));
    const OwnedTensor bias(*device, DType::f32, 1, channels, random_values(random, channels));
    const OwnedTensor history(*device, DType::f32, taps, channels);
    const Nonlinearity f = draw(0, 1) == 0 ? Nonlinearity::silu : Nonlinearity::identity;
    const Values expected = plain::convolve(values.values(), kernel.values(), bias.values(), f);
    for (const Tensor& step : {values.slice(0, cut), values.slice(cut, 9 - cut)}) {
      device->convolve({step, taps, kernel.floats(), bias.floats(), history.floats(), f});
    }
    require_close(values.values(), expected, rounding_of(dtype), 3e-6);
  });
}

TEST_P(Operations, ScanMatchesThePlainTwinAcrossSteps) {
  const auto device = backend(Math::exact);
  check_property(15, [&] {
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    const int64_t channels = draw(1, 300);
    const int64_t states = draw(1, 16);
    const int64_t cut = draw(1, 8);
    const auto tensor = [&](DType type, int64_t rows, int64_t columns, float deviation = 1) {
      return OwnedTensor(*device, type, rows, columns,
                         random_values(random, rows * columns, deviation));
    };
    const OwnedTensor values = tensor(dtype, 9, channels);
    const OwnedTensor steps = tensor(DType::f32, 9, channels, 4);
    const OwnedTensor gate = tensor(dtype, 9, channels);
    const OwnedTensor b = tensor(DType::f32, 9, states, 0.3F);
    const OwnedTensor c = tensor(DType::f32, 9, states);
    const OwnedTensor skip = tensor(DType::f32, 1, channels);
    Values rates = random_values(random, states * channels);
    for (float& rate : rates) rate = -std::exp(rate);
    const OwnedTensor decay(*device, DType::f32, states, channels, rates);
    const OwnedTensor state(*device, DType::f32, states, channels);
    const Values expected = plain::scan({values.values(), steps.values(), gate.values(), b.values(),
                                         c.values(), rates, skip.values()});
    for (const auto& [first, count] : {std::pair(int64_t{0}, cut), std::pair(cut, 9 - cut)}) {
      device->scan({values.slice(first, count), steps.slice(first, count), gate.slice(first, count),
                    b.slice(first, count), c.slice(first, count), decay.floats(), skip.floats(),
                    state.floats()});
    }
    require_close(values.values(), expected, rounding_of(dtype), 2e-5);
  });
}

TEST_P(Operations, LinearAttentionMatchesThePlainTwinAcrossSteps) {
  const auto device = backend(Math::exact);
  check_property(16, [&] {
    constexpr int64_t kTokens = 9;
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    const int64_t key_heads = draw(1, 2);
    const int64_t heads = key_heads * draw(1, 3);
    const int64_t key_width = draw(1, 20);
    const int64_t width = draw(1, 140);
    const bool is_tiled = draw(0, 1) == 1;
    const bool has_delta_rule = draw(0, 1) == 1;
    const auto tensor = [&](DType type, int64_t rows, int64_t columns, float deviation) {
      return OwnedTensor(*device, type, rows, columns,
                         random_values(random, rows * columns, deviation));
    };
    const OwnedTensor queries = tensor(DType::f32, kTokens, key_heads * key_width, 0.2F);
    const OwnedTensor keys = tensor(DType::f32, kTokens, key_heads * key_width, 0.2F);
    const OwnedTensor values = tensor(dtype, kTokens, heads * width, 1);
    const OwnedTensor decay = tensor(DType::f32, kTokens, heads, 2);
    const OwnedTensor strength = tensor(DType::f32, kTokens, heads, 2);
    const OwnedTensor bias = tensor(DType::f32, 1, heads, 1);
    const OwnedTensor skip = tensor(DType::f32, 1, heads, 1);
    Values falls = random_values(random, heads);
    for (float& rate : falls) rate = -std::exp(rate);
    const OwnedTensor rates(*device, DType::f32, 1, heads, falls);

    const auto run = [&](int64_t step) {
      const OwnedTensor state(*device, DType::f32, heads * key_width, width);
      const OwnedTensor output(*device, dtype, kTokens, heads * width);
      for (int64_t first = 0; first < kTokens; first += step) {
        const auto part = [&](const Tensor& all) {
          return all.slice(first, std::min(step, kTokens - first));
        };
        device->linear_attention({part(queries), part(keys), part(values), part(decay),
                                  has_delta_rule ? part(strength) : Tensor{}, part(output),
                                  key_width, is_tiled, rates.floats(), bias.floats(),
                                  state.floats(), has_delta_rule ? nullptr : skip.floats()});
      }
      return output.values();
    };
    const Values at_once = run(kTokens);
    require_close(at_once,
                  plain::linear_attention(
                      {queries.values(), keys.values(), values.values(), decay.values(),
                       has_delta_rule ? strength.values() : Values(), falls, bias.values(),
                       key_width, is_tiled, has_delta_rule ? Values() : skip.values()}),
                  rounding_of(dtype), 1e-5);
    require_same(run(draw(1, 4)), at_once);
  });
}

}  // namespace
}  // namespace bitlens::testing
