// Conversions, norms, nonlinearities, RoPE and attention.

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
    const Values expected = plain::rotate(heads.values(), 2, head_width, table.values());
    device->rotate(heads, head_width, table);
    require_close(heads.values(), expected, rounding_of(dtype), 2e-6);
  });
}

TEST_P(Operations, AttentionMatchesThePlainTwinHoweverItIsDivided) {
  const auto device = backend(Math::exact, 5);
  check_property(8, [&] {
    std::mt19937 random = draw_generator();
    const int64_t kv_heads = draw(1, 2);
    const plain::HeadShape shape{kv_heads * draw(1, 5), kv_heads, draw(1, 140)};
    const int64_t tokens = draw(1, 150);
    const float scale = 2 / std::sqrt(static_cast<float>(shape.width));
    KvStore cache{nullptr, draw_dtype(), kv_heads, shape.width};
    const Memory memory = device->allocate(device->cache_bytes(cache, tokens));
    cache.data = memory.get();
    const auto heads = [&](DType dtype, int64_t count) {
      const int64_t columns = count * shape.width;
      return OwnedTensor(*device, dtype, tokens, columns, random_values(random, tokens * columns));
    };
    const OwnedTensor q = heads(draw_dtype(), shape.heads);
    const OwnedTensor k = heads(cache.dtype, kv_heads);
    const OwnedTensor v = heads(cache.dtype, kv_heads);

    const OwnedTensor in_steps = heads(DType::f32, shape.heads);
    for (int64_t first = 0, step = 1; first < tokens; first += step, step = step * 5 % 13) {
      const int64_t count = std::min(step, tokens - first);
      device->append(k.slice(first, count), v.slice(first, count), cache, first);
      device->attend({q.slice(first, count), cache, first, scale, in_steps.slice(first, count)});
    }
    require_close(in_steps.values(),
                  plain::attend(q.values(), k.values(), v.values(), shape, scale), 0, 2e-5);

    const OwnedTensor at_once = heads(DType::f32, shape.heads);
    device->attend({q, cache, 0, scale, at_once});
    RC_ASSERT(at_once.values() == in_steps.values());

    const OwnedTensor split = heads(DType::f32, shape.heads);
    const OwnedTensor scores(*device, DType::f32, shape.heads * tokens, tokens);
    device->score({q, cache, 0, scale, split}, scores);
    device->softmax(scores);
    device->mix({q, cache, 0, scale, split}, scores);
    RC_ASSERT(split.values() == in_steps.values());
  });
}

}  // namespace
}  // namespace bitlens::testing
