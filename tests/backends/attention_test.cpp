#include "backends/plain.h"
#include "backends/suite.h"

namespace bitlens::testing {
namespace {

TEST_P(Operations, AttentionMatchesThePlainTwinHoweverItIsDivided) {
  const auto device = backend(Math::exact, 5);
  check_property(10, [&] {
    std::mt19937 random = draw_generator();
    const int64_t kv_heads = draw(1, 2);
    const int64_t window = draw(0, 1) * draw(1, 70);
    const plain::HeadShape shape{kv_heads * draw(1, 5), kv_heads, draw(1, window > 0 ? 30 : 140)};
    const int64_t tokens = draw(1, 150) + (window > 0 ? 200 : 0);
    const float scale = 2 / std::sqrt(static_cast<float>(shape.width));
    const auto cap = static_cast<float>(draw(0, 1) * 3);
    const DType cache_dtype = draw_dtype();
    const auto heads = [&](DType dtype, int64_t count) {
      const int64_t columns = count * shape.width;
      return OwnedTensor(*device, dtype, tokens, columns, random_values(random, tokens * columns));
    };
    const OwnedTensor q = heads(draw_dtype(), shape.heads);
    const OwnedTensor k = heads(cache_dtype, kv_heads);
    const OwnedTensor v = heads(cache_dtype, kv_heads);

    // With a window, the cache is a ring that holds only the window and a step.
    const auto run = [&](int64_t longest_step, bool in_three_parts) {
      KvStore cache{nullptr, cache_dtype, kv_heads, shape.width,
                    window > 0 ? window + longest_step : tokens};
      const Memory memory = device->allocate(device->cache_bytes(cache));
      cache.data = memory.get();
      const OwnedTensor output = heads(DType::f32, shape.heads);
      for (int64_t first = 0, step = longest_step; first < tokens;
           first += step, step = step * 5 % 13) {
        const int64_t count = std::min(step, tokens - first);
        device->append(k.slice(first, count), v.slice(first, count), cache, first);
        const Attention job{q.slice(first, count),      cache,  first, scale,
                            output.slice(first, count), window, cap};
        if (!in_three_parts) {
          device->attend(job);
          continue;
        }
        const OwnedTensor scores(*device, DType::f32, shape.heads * count, job.keys());
        device->score_keys(job, scores);
        device->softmax(job, scores);
        device->mix_values(job, scores);
      }
      return output.values();
    };
    const Values in_steps = run(12, false);
    require_close(in_steps,
                  plain::attend(q.values(), k.values(), v.values(), shape, scale, window, cap), 0,
                  2e-5);
    require_same(run(tokens, false), in_steps);
    require_same(run(tokens, true), in_steps);
    require_same(run(12, true), in_steps);
  });
}

TEST_P(Operations, ALatentCacheTakesItsValuesFromItsKeys) {
  const auto device = backend(Math::exact, 3);
  check_property(4, [&] {
    std::mt19937 random = draw_generator();
    const bool has_many_heads = draw(0, 1) == 0;
    const plain::HeadShape shape{has_many_heads ? draw(60, 200) : draw(1, 5), 1,
                                 has_many_heads ? draw(2, 9) : draw(2, 140)};
    const int64_t rank = draw(1, shape.width);
    const int64_t tokens = draw(1, has_many_heads ? 6 : 140);
    const OwnedTensor q(*device, draw_dtype(), tokens, shape.heads * shape.width,
                        random_values(random, tokens * shape.heads * shape.width));
    const OwnedTensor k(*device, draw_dtype(), tokens, shape.width,
                        random_values(random, tokens * shape.width));
    KvStore cache{nullptr, k.dtype, 1, shape.width, tokens};
    const size_t bytes_with_values = device->cache_bytes(cache);
    cache.latent_width = rank;
    RC_ASSERT(2 * device->cache_bytes(cache) <= bytes_with_values);
    const auto run = [&](int64_t step) {
      const Memory memory = device->allocate(device->cache_bytes(cache));
      cache.data = memory.get();
      const OwnedTensor output(*device, DType::f32, tokens, shape.heads * rank);
      for (int64_t first = 0; first < tokens; first += step) {
        const int64_t count = std::min(step, tokens - first);
        device->append(k.slice(first, count), {}, cache, first);
        device->attend({q.slice(first, count), cache, first, 0.2F, output.slice(first, count)});
      }
      return output.values();
    };
    const Values whole = plain::attend(q.values(), k.values(), k.values(), shape, 0.2, 0, 0);
    Values expected;
    for (auto head = whole.begin(); head != whole.end(); head += shape.width)
      expected.insert(expected.end(), head, head + rank);
    const Values at_once = run(tokens);
    require_close(at_once, expected, 0, 2e-5);
    require_same(run(draw(1, 9)), at_once);
  });
}

TEST_P(Operations, AttentionSeesUpToEachTokensLastKeyAndItsSink) {
  const auto device = backend(Math::exact, 3);
  check_property(6, [&] {
    std::mt19937 random = draw_generator();
    const plain::HeadShape shape{4, 2, 16};
    const int64_t tokens = draw(2, 150);
    const int64_t window = draw(0, 1) * draw(1, 70);
    Values last_keys;  // Spans whose tokens all see each other.
    while (std::ssize(last_keys) < tokens) {
      const int64_t end = std::min(tokens, std::ssize(last_keys) + 1 + draw(0, 1) * draw(1, 80));
      last_keys.resize(end, static_cast<float>(end - 1));
    }
    const auto heads = [&](int64_t count) {
      const int64_t columns = count * shape.width;
      return OwnedTensor(*device, DType::f32, tokens, columns,
                         random_values(random, tokens * columns));
    };
    const OwnedTensor q = heads(shape.heads);
    const OwnedTensor k = heads(shape.kv_heads);
    const OwnedTensor v = heads(shape.kv_heads);
    const OwnedTensor output = heads(shape.heads);
    const OwnedTensor resident(*device, DType::f32, 1, tokens, last_keys);
    KvStore cache{nullptr, DType::f32, shape.kv_heads, shape.width, tokens};
    const Memory memory = device->allocate(device->cache_bytes(cache));
    cache.data = memory.get();
    device->append(k, v, cache, 0);
    const OwnedTensor sinks(*device, DType::f32, 1, shape.heads,
                            random_values(random, shape.heads, 3));
    const bool has_sinks = draw(0, 2) > 0;
    const Attention job{q,
                        cache,
                        0,
                        0.5F,
                        output,
                        window,
                        0,
                        nullptr,
                        resident.floats(),
                        has_sinks ? sinks.floats() : nullptr};
    device->attend(job);
    const Values fused = output.values();
    require_close(fused,
                  plain::attend(q.values(), k.values(), v.values(), shape, 0.5, window, 0,
                                last_keys, has_sinks ? sinks.values() : Values()),
                  0, 2e-5);

    const OwnedTensor scores(*device, DType::f32, shape.heads * tokens, tokens);
    device->score_keys(job, scores);
    device->softmax(job, scores);
    device->mix_values(job, scores);
    require_same(output.values(), fused);
  });
}

TEST_P(Operations, AttentionOverPaddingEqualsAttentionWithoutIt) {
  const auto device = backend(Math::exact, 3);
  check_property(8, [&] {
    constexpr int64_t kWidth = 24;
    std::mt19937 random = draw_generator();
    const int64_t tokens = draw(2, 150);
    const int64_t window = draw(0, 1) * draw(1, 70);
    const int64_t leading = draw(0, tokens - 1);
    const Values heads = random_values(random, tokens * kWidth);
    Values mask(tokens);
    for (int64_t token = leading; token < tokens; ++token)
      mask[token] = token == leading || window > 0 || random() % 4 > 0 ? 1 : 0;
    const auto real_rows = [&](const Values& rows) {
      Values real;
      for (size_t i = 0; i < rows.size(); ++i) {
        if (mask[i / kWidth] != 0) real.push_back(rows[i]);
      }
      return real;
    };
    const auto run = [&](const Values& values, const float* key_mask, bool in_three_parts) {
      const int64_t count = std::ssize(values) / kWidth;
      const OwnedTensor input(*device, DType::f32, count, kWidth, values);
      const OwnedTensor output(*device, DType::f32, count, kWidth, values);
      KvStore cache{nullptr, DType::f32, 1, kWidth, count};
      const Memory memory = device->allocate(device->cache_bytes(cache));
      cache.data = memory.get();
      device->append(input, input, cache, 0);
      const Attention job{input, cache, 0, 0.2F, output, window, 0, key_mask};
      if (in_three_parts) {
        const OwnedTensor scores(*device, DType::f32, count, count);
        device->score_keys(job, scores);
        device->softmax(job, scores);
        device->mix_values(job, scores);
      } else {
        device->attend(job);
      }
      return output.values();
    };
    const OwnedTensor key_mask(*device, DType::f32, 1, tokens, mask);
    const Values padded = run(heads, key_mask.floats(), false);
    require_same(real_rows(padded), run(real_rows(heads), nullptr, false));
    require_same(run(heads, key_mask.floats(), true), padded);
    RC_ASSERT(Values(padded.begin(), padded.begin() + leading * kWidth) ==
              Values(leading * kWidth));
  });
}

}  // namespace
}  // namespace bitlens::testing
