#include "backends/plain.h"
#include "backends/suite.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

/// One sequence's attention over a q8_0 cache.
struct QuantizedAttention {
  plain::HeadShape shape;
  int64_t latent_width = 0;
  int64_t window = 0;
  float scale = 0.1F;
  float cap = 0;
  Values q;
  Values k;
  Values v;
  Values sinks;     ///< May be empty.
  Values key_mask;  ///< May be empty.

  int64_t tokens() const { return std::ssize(q) / (shape.heads * shape.width); }

  KvStore store(int64_t capacity) const {
    return {nullptr, DType::f32, shape.kv_heads, shape.width, capacity, latent_width, true};
  }

  /// With a window, the cache is a ring that holds only the window and a step.
  Values run(Backend& device, int64_t step, bool in_three_parts = false) const {
    const auto resident = [&](const Values& values, int64_t rows) {
      return OwnedTensor(device, DType::f32, rows, std::ssize(values) / rows, values);
    };
    const OwnedTensor queries = resident(q, tokens());
    const OwnedTensor keys = resident(k, tokens());
    const OwnedTensor values = resident(v, tokens());
    KvStore cache = store(window > 0 ? window + step : tokens());
    const Memory memory = device.allocate(device.cache_bytes(cache));
    cache.data = memory.get();
    const OwnedTensor output(device, DType::f32, tokens(), shape.heads * cache.value_width());
    for (int64_t first = 0; first < tokens(); first += step) {
      const int64_t count = std::min(step, tokens() - first);
      device.append(keys.slice(first, count), values.slice(first, count), cache, first);
      const Attention job{.queries = queries.slice(first, count),
                          .cache = cache,
                          .first_position = first,
                          .scale = scale,
                          .output = output.slice(first, count),
                          .window = window,
                          .cap = cap,
                          .key_mask = key_mask.empty() ? nullptr : key_mask.data(),
                          .sinks = sinks.empty() ? nullptr : sinks.data()};
      if (!in_three_parts) {
        device.attend(job);
        continue;
      }
      const OwnedTensor scores(device, DType::f32, shape.heads * count, job.keys());
      device.score_keys(job, scores);
      device.softmax(job, scores);
      device.mix_values(job, scores);
    }
    return output.values();
  }

  Values expected() const {
    const Values keys = plain::quantize_heads(k, shape.width);
    const Values values = latent_width > 0 ? keys : plain::quantize_heads(v, shape.width);
    const Values whole = plain::attend(q, keys, values, shape, scale, window, cap, {}, sinks);
    Values kept;
    for (auto head = whole.begin(); head != whole.end(); head += shape.width)
      kept.insert(kept.end(), head, head + store(0).value_width());
    return kept;
  }
};

QuantizedAttention random_attention(std::mt19937& random, plain::HeadShape shape, int64_t tokens) {
  return {.shape = shape,
          .q = random_values(random, tokens * shape.heads * shape.width),
          .k = random_values(random, tokens * shape.kv_heads * shape.width),
          .v = random_values(random, tokens * shape.kv_heads * shape.width)};
}

/// Only the CPU has such a cache, so a GPU passes by refusing it.
bool has_quantized_cache(const Subject& subject, const Backend& device) {
  if (subject.kernels != nullptr) return true;
  EXPECT_THAT(
      [&] {
        device.cache_bytes({nullptr, DType::f32, 1, 32, 64, 0, true});
      },
      FailsWith("GPU", "q8_0"));
  return false;
}

TEST_P(Operations, AQuantizedCacheMatchesThePlainTwinHoweverItIsDivided) {
  const auto device = backend(Math::exact, 5);
  if (!has_quantized_cache(GetParam(), *device)) return;
  const auto one_thread = backend(Math::exact, 1);
  check_property(16, [&] {
    std::mt19937 random = draw_generator();
    const bool has_many_heads = draw(0, 4) == 0;
    const int64_t kv_heads = has_many_heads ? 1 : draw(1, 2);
    const int64_t window = has_many_heads ? 0 : draw(0, 1) * draw(1, 70);
    const plain::HeadShape shape{has_many_heads ? draw(49, 110) : kv_heads * draw(1, 5), kv_heads,
                                 draw(1, window > 0 ? 50 : 140)};
    const int64_t tokens = draw(1, has_many_heads ? 6 : 140) + (window > 0 ? 200 : 0);
    QuantizedAttention job = random_attention(random, shape, tokens);
    job.latent_width = draw(0, 2) == 0 ? draw(1, shape.width) : 0;
    job.window = window;
    job.cap = static_cast<float>(draw(0, 1) * 3);
    if (draw(0, 1) == 0) job.sinks = random_values(random, shape.heads, 3);

    const Values at_once = job.run(*one_thread, tokens);
    require_close(at_once, job.expected(), 0, 2e-5);
    require_same(job.run(*device, 1), at_once);
    require_same(job.run(*device, draw(2, 13)), at_once);
    require_same(job.run(*device, draw(1, tokens), true), at_once);
  });
}

TEST_P(Operations, AQuantizedCacheHoldsValuesOfAnySizeToHalfAStep) {
  const auto device = backend(Math::exact);
  if (!has_quantized_cache(GetParam(), *device)) return;
  std::mt19937 random;
  for (const float size : {0.0F, 1e-9F, 1e-6F, 1e-4F, 1.0F, 1e6F}) {
    QuantizedAttention job = random_attention(random, {1, 1, 40}, 1);
    for (float& value : job.v) value *= size;
    const Values found = job.run(*device, 1);  // A lone token's output is its value.
    EXPECT_EQ(found, plain::quantize_heads(job.v, 40));
    const float largest = std::max(std::ranges::max(job.v), -std::ranges::min(job.v));
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_NEAR(found[i], job.v[i], largest / 253 + 0x1p-25);
  }
}

TEST_P(Operations, AQuantizedCacheHidesNothingThatItCannotHold) {
  const auto device = backend(Math::exact);
  if (!has_quantized_cache(GetParam(), *device)) return;
  constexpr int64_t kWidth = 40;
  std::mt19937 random;
  for (const float bad : {NAN, INFINITY, -INFINITY, 1e7F}) {
    for (const int64_t element : {0, 21, 39}) {
      for (const auto part : {&QuantizedAttention::k, &QuantizedAttention::v}) {
        QuantizedAttention job = random_attention(random, {1, 1, kWidth}, 3);
        (job.*part)[kWidth + element] = bad;
        EXPECT_FALSE(std::isfinite(job.run(*device, 1)[2 * kWidth + element]))
            << bad << " at " << element;
      }
    }
  }
}

TEST_P(Operations, AQuantizedCacheGivesTheSameBitsAfterPadding) {
  const auto device = backend(Math::exact, 3);
  if (!has_quantized_cache(GetParam(), *device)) return;
  check_property(4, [&] {
    constexpr int64_t kWidth = 40;
    std::mt19937 random = draw_generator();
    const int64_t padding = draw(1, 90);
    QuantizedAttention padded = random_attention(random, {1, 1, kWidth}, padding + draw(1, 90));
    const auto real_rows = [&](const Values& rows) {
      return Values(rows.begin() + padding * kWidth, rows.end());
    };
    const QuantizedAttention bare{.shape = padded.shape,
                                  .q = real_rows(padded.q),
                                  .k = real_rows(padded.k),
                                  .v = real_rows(padded.v)};
    padded.key_mask.resize(padding, 0);
    padded.key_mask.resize(padded.tokens(), 1);
    require_same(real_rows(padded.run(*device, padded.tokens())), bare.run(*device, 5));
  });
}

}  // namespace
}  // namespace bitlens::testing
