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

/// One sequence of a step, which has some tokens in its cache already.
struct Past {
  int64_t first_row;
  int64_t known;
  int64_t tokens;
  Values keys;  ///< Of the known tokens.
  Values values;
  KvStore cache;
  Memory memory;
};

TEST_P(Operations, FastAttentionOfSeveralRotatedSequencesMatchesThePlainTwin) {
  const auto device = backend(Math::fast, 3);
  for (const int64_t width : {24, 64, 128, 200}) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      check_property(2, [&] {
        std::mt19937 random = draw_generator();
        const int64_t kv_heads = draw(1, 2);
        const plain::HeadShape shape{kv_heads * draw(1, 3), kv_heads, width};
        const int64_t q_columns = shape.heads * width;
        const int64_t columns = kv_heads * width;
        const int64_t window = draw(0, 1) * draw(100, 200);
        const auto cap = static_cast<float>(draw(0, 1) * 3);
        const float scale = 1 / std::sqrt(static_cast<float>(width));
        const auto tensor = [&](DType type, int64_t rows, int64_t row_width) {
          return OwnedTensor(*device, type, rows, row_width,
                             random_values(random, rows * row_width));
        };
        std::vector<Past> pasts;
        int64_t rows = 0;
        for (const int64_t tokens : {int64_t{1}, draw(1, 5), draw(17, 40)}) {
          const int64_t known = tokens == 1 ? draw(130, 300) : draw(1, 140);
          const OwnedTensor k = tensor(dtype, known, columns);
          const OwnedTensor v = tensor(dtype, known, columns);
          KvStore cache{nullptr, dtype, kv_heads, width, known + tokens};
          const Memory memory = device->allocate(device->cache_bytes(cache));
          cache.data = memory.get();
          device->append(k, v, cache, 0);
          pasts.push_back({rows, known, tokens, k.values(), v.values(), cache, memory});
          rows += tokens;
        }

        const OwnedTensor q = tensor(dtype, rows, q_columns);
        const OwnedTensor k = tensor(dtype, rows, columns);
        const OwnedTensor v = tensor(dtype, rows, columns);
        const OwnedTensor output = tensor(DType::f32, rows, q_columns);
        const OwnedTensor sinks = tensor(DType::f32, 1, shape.heads);
        const OwnedTensor table = tensor(DType::f32, rows, 2 * draw(1, width / 2));
        const auto pairing = static_cast<Pairing>(draw(0, 1));
        const auto rotated_alone = [&](const OwnedTensor& heads) {
          const OwnedTensor copy(*device, dtype, rows, heads.columns, heads.values());
          device->rotate(copy, width, table, pairing);
          return copy.values();
        };
        const Values queries = rotated_alone(q);
        const Values keys = rotated_alone(k);
        std::vector<Appendage> appendages;
        std::vector<Attention> jobs;
        for (const Past& past : pasts) {
          const auto own = [&](const Tensor& all) {
            return all.slice(past.first_row, past.tokens);
          };
          appendages.push_back({own(k), own(v), past.cache, past.known});
          jobs.push_back({own(q), past.cache, past.known, scale, own(output), window, cap, nullptr,
                          nullptr, sinks.floats()});
        }
        device->rotate(q, width, table, pairing);
        device->rotate(k, width, table, pairing);
        device->append_all(appendages);
        device->attend_all(jobs);
        require_close(q.values(), queries, 2 * rounding_of(dtype), 1e-6);
        require_close(k.values(), keys, 2 * rounding_of(dtype), 1e-6);

        Values expected;
        for (const Past& past : pasts) {
          const auto after = [&](Values before, const Values& all, int64_t row_width) {
            const auto first = all.begin() + past.first_row * row_width;
            before.insert(before.end(), first, first + past.tokens * row_width);
            return before;
          };
          const Values whole = plain::attend(
              after(Values(past.known * q_columns), q.values(), q_columns),
              after(past.keys, k.values(), columns), after(past.values, v.values(), columns), shape,
              scale, window, cap, {}, sinks.values());
          expected.insert(expected.end(), whole.begin() + past.known * q_columns, whole.end());
        }
        // Tensor cores round each weight to the cache's type, and no value is beyond 5.
        require_close(output.values(), expected, 0, 5 * rounding_of(dtype));
      });
    }
  }
}

}  // namespace
}  // namespace bitlens::testing
