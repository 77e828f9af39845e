// Conversions, norms, nonlinearities and RoPE.

#include "backends/plain.h"
#include "backends/suite.h"

namespace bitlens::testing {
namespace {

TEST_P(Operations, ConversionsRoundAsTheScalarOnesDo) {
  const auto device = backend(Math::exact);
  check_property(30, [&] {
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    Values values =
        random_values(random, draw(1, 70), std::pow(10.0F, static_cast<float>(draw(-7, 5))));
    const OwnedTensor tensor(*device, dtype, 1, std::ssize(values), values);
    for (float& value : values) value = rounded(value, dtype);
    RC_ASSERT(tensor.values() == values);
    RC_ASSERT(std::isnan(
        OwnedTensor(*device, dtype, 1, 1, {std::bit_cast<float>(0x7fffffff)}).values()[0]));
  });
}

TEST_P(Operations, CopiesAndSumsMatchTheirDefinition) {
  const auto device = backend(Math::exact);
  check_property(15, [&] {
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    const int64_t columns = draw(2, 300);
    const int64_t first = draw(0, columns - 1);
    const int64_t width = draw(1, columns - first);
    const OwnedTensor rows(*device, dtype, 2, columns, random_values(random, 2 * columns));
    const OwnedTensor part(*device, DType::f32, 2, width);
    const OwnedTensor repeated(*device, dtype, 6, width);
    const OwnedTensor sum(*device, DType::f32, 6, width);
    device->copy_columns(rows, first, part);
    device->repeat_rows(part, repeated);
    device->copy(repeated, sum);
    device->add(repeated, sum);

    const Values values = rows.values();
    Values expected;
    for (int64_t i = 0; i < sum.size(); ++i)
      expected.push_back(2 * values[i / width / 3 * columns + first + i % width]);
    RC_ASSERT(sum.values() == expected);
  });
}

TEST_P(Operations, NormsMatchThePlainTwin) {
  const auto device = backend(Math::exact);
  check_property(30, [&] {
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    const int64_t columns = draw(4, 150);
    const OwnedTensor gain(*device, DType::f32, 1, columns, random_values(random, columns));
    const OwnedTensor bias(*device, DType::f32, 1, columns, random_values(random, columns));
    const OwnedTensor rows(*device, dtype, 3, columns, random_values(random, 3 * columns));
    const Norm norm{reinterpret_cast<const float*>(gain.data),
                    reinterpret_cast<const float*>(bias.data), 0.01F, draw(0, 1) == 1};
    const Values expected = plain::normalize(rows.values(), columns, gain.values(), bias.values(),
                                             norm.epsilon, norm.centre);
    device->normalize(rows, norm, nullptr, rows);
    require_close(rows.values(), expected, rounding_of(dtype), 3e-6);
  });
}

TEST_P(Operations, NonlinearitiesMatchThePlainTwin) {
  const auto device = backend(Math::exact);
  check_property(40, [&] {
    std::mt19937 random = draw_generator();
    const auto f = static_cast<Nonlinearity>(draw(0, 3));
    const DType dtype = draw_dtype();
    const int64_t columns = draw(1, 150);
    const float deviation = draw(0, 2) == 0 ? 200 : 3;
    const OwnedTensor gate(*device, dtype, 1, columns, random_values(random, columns, deviation));
    const OwnedTensor up(*device, dtype, 1, columns, random_values(random, columns));
    Values expected = gate.values();
    const Values factors = up.values();
    for (int64_t i = 0; i < columns; ++i) {
      expected[i] = static_cast<float>(plain::activate(f, expected[i]) * factors[i]);
    }
    device->activate(f, gate, &up);
    require_close(gate.values(), expected, rounding_of(dtype), 2e-6);
  });
}

TEST_P(Operations, RotationMatchesThePlainTwin) {
  const auto device = backend(Math::exact);
  check_property(30, [&] {
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    const int64_t pairs = draw(1, 40);
    const int64_t head_width = 2 * pairs + draw(0, 3);
    const OwnedTensor heads(*device, dtype, 2, 3 * head_width,
                            random_values(random, 6 * head_width));
    const OwnedTensor table(*device, DType::f32, 2, 2 * pairs, random_values(random, 4 * pairs));
    const auto pairing = static_cast<Pairing>(draw(0, 1));
    const Values expected = plain::rotate(heads.values(), 2, head_width, table.values(), pairing);
    device->rotate(heads, head_width, table, pairing);
    require_close(heads.values(), expected, rounding_of(dtype), 2e-6);
  });
}

TEST_P(Operations, ScalingAndCappingMatchTheirDefinition) {
  const auto device = backend(Math::exact);
  check_property(20, [&] {
    std::mt19937 random = draw_generator();
    const DType dtype = draw_dtype();
    const int64_t columns = draw(1, 70);
    const auto cap = static_cast<float>(draw(0, 2) * 15);
    const OwnedTensor row(*device, dtype, 1, columns, random_values(random, columns, 40));
    Values expected = row.values();
    for (float& value : expected)
      value = cap > 0 ? cap * std::tanh(0.75F * value / cap) : 0.75F * value;
    device->scale(row, 0.75F, cap);
    require_close(row.values(), expected, rounding_of(dtype), 1e-5);
  });
}

TEST_P(Operations, GatesAndRowFactorsMatchThePlainTwin) {
  const auto device = backend(Math::exact);
  check_property(12, [&] {
    std::mt19937 random = draw_generator();
    const auto f = static_cast<Nonlinearity>(draw(4, 7));
    const int64_t rows = draw(1, 4);
    const int64_t columns = draw(1, 70);
    const OwnedTensor gate(*device, DType::f32, rows, columns,
                           random_values(random, rows * columns, 6));
    const OwnedTensor up(*device, DType::f32, rows, columns,
                         random_values(random, rows * columns, 6));
    const OwnedTensor factors(*device, DType::f32, rows, 1, random_values(random, rows));
    Values expected = gate.values();
    const Values ups = up.values();
    const Values each = factors.values();
    for (size_t i = 0; i < expected.size(); ++i)
      expected[i] = static_cast<float>(plain::activate(f, expected[i], ups[i]) * each[i / columns]);
    device->activate(f, gate, &up);
    device->scale_rows(gate, factors);
    require_close(gate.values(), expected, 5e-6, 1e-6);
  });
}

}  // namespace
}  // namespace bitlens::testing
