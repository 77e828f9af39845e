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
    const Values expected = plain::convolve(values.values(), kernel.values(), bias.values());
    for (const Tensor& step : {values.slice(0, cut), values.slice(cut, 9 - cut)}) {
      device->convolve({step, taps, kernel.floats(), bias.floats(), history.floats()});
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

}  // namespace
}  // namespace bitlens::testing
