#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "model/models.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

/// Dense, windowed, with sinks, with keys as values, recurrent, and latent.
class QuantizedCaches : public ::testing::TestWithParam<const char*> {
 protected:
  const Case pinned_{GetParam()};
  const std::span<const Token> tokens_ = pinned_.tokens;

  Model load(int64_t batch_size, int threads) const {
    return Model::load(pinned_.model, {.dtype = DType::f32,
                                       .math = Math::exact,
                                       .threads = threads,
                                       .context = context_for(pinned_),
                                       .batch_size = batch_size,
                                       .kv_quantization = KvQuantization::q8_0});
  }
};

INSTANTIATE_TEST_SUITE_P(Fixtures, QuantizedCaches,
                         ::testing::Values("llama-mlx-4bit", "families/gemma3-long",
                                           "families/gpt-oss", "families/gemma4-moe",
                                           "families/qwen3-5", "families/deepseek-v3"));

TEST_P(QuantizedCaches, GiveLogitsNearThePinnedOnes) {
  // Rounding can tip a router's near tie, so it is held to the choices of an f32 cache.
  Session wide(Model::load(
      pinned_.model, {.dtype = DType::f32, .math = Math::exact, .context = context_for(pinned_)}));
  Session quantized(load(512, 1));
  std::map<std::pair<std::string, int64_t>, Logits> choices;
  const auto repeat_choices = [&](Activation& scores) {
    const auto place = std::pair(std::string(scores.name), scores.first_position);
    std::ranges::copy(
        choices.try_emplace(place, scores.values.begin(), scores.values.end()).first->second,
        scores.values.begin());
  };
  for (const std::string& name : wide.model().hook_names()) {
    if (!name.ends_with("hook_router_logits")) continue;
    wide.add_hook(name, repeat_choices);
    quantized.add_hook(name, repeat_choices);
  }
  all_logits(wide, pinned_.tokens);
  const RowErrors errors =
      row_errors(all_logits(quantized, pinned_.tokens), pinned_.logits, tokens_.size());
  EXPECT_GT(errors.median, 1e-4);  // More than an f32 cache's.
  EXPECT_LT(errors.median, 0.02);
  EXPECT_LT(errors.worst, 0.06);
}

TEST_P(QuantizedCaches, GiveTheSameBitsHoweverTheyAreFed) {
  Session whole(load(512, 1));
  const Logits at_once = all_logits(whole, pinned_.tokens);
  const int64_t kept = std::ssize(tokens_) / 2;
  for (const int64_t batch_size : {1, 4, 13}) {
    Session session(load(batch_size, 3));
    session.plan_snapshots({&kept, 1});
    EXPECT_EQ(all_logits(session, pinned_.tokens), at_once) << batch_size;

    session.truncate(kept);
    for (const std::string& name : session.model().hook_names()) {
      if (name.ends_with("hook_pattern")) session.add_hook(name, [](Activation&) {});
    }
    const auto last = session.feed(tokens_.subspan(kept));
    EXPECT_TRUE(std::ranges::equal(last, std::span(at_once).last(last.size()))) << batch_size;
  }
}

TEST(AQuantizedCache, Takes34BytesFor32Elements) {
  const Model model =
      Model::load(Case("llama-gguf-q4-k-m").model, {.kv_quantization = KvQuantization::q8_0});
  const ModelShape& shape = model.info().shape;
  ASSERT_EQ(shape.head_width % 32, 0);
  const int64_t bytes = 2 * shape.layers * shape.kv_heads * shape.head_width / 32 * 34;
  EXPECT_EQ(model.info().cache_bytes_per_token, bytes);
  EXPECT_EQ(model.step_cost(1, 1).bytes - model.step_cost(1, 0).bytes, bytes);
  EXPECT_EQ(kv_type_name(model.info()), "q8_0");
}

TEST(AQuantizedCache, IsRefusedOnAGpuAndBesideADtype) {
  const auto loading = [](LoadOptions options) {
    options.kv_quantization = KvQuantization::q8_0;
    return [options] { Model::load(Case("llama-mlx-4bit").model, options); };
  };
  EXPECT_THAT(loading({.device = "vulkan"}), FailsWith("q8_0", "only on the CPU"));
  EXPECT_THAT(loading({.kv_dtype = DType::f16}), FailsWith("both f16 and q8_0"));
}

}  // namespace
}  // namespace bitlens::testing
