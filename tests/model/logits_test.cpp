#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "families/rope.h"
#include "model/models.h"
#include "model/rotations.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

TEST_P(Checkpoints, GiveTheirPinnedLogits) {
  const Case pinned(GetParam());
  // Rounding can tip a router's near tie, so every mode is held to the choices of the first.
  std::map<std::pair<std::string, int64_t>, Logits> choices;
  const auto repeat_choices = [&](Activation& scores) {
    const auto place = std::pair(std::string(scores.name), scores.first_position);
    const Logits& first =
        choices.try_emplace(place, scores.values.begin(), scores.values.end()).first->second;
    std::ranges::copy(first, scores.values.begin());
  };
  const auto error = [&](DType dtype, Math math) {
    Session session(
        Model::load(pinned.model, {.dtype = dtype, .math = math, .context = context_for(pinned)}));
    for (const std::string& name : session.model().hook_names()) {
      if (name.ends_with("hook_router_logits")) session.add_hook(name, repeat_choices);
    }
    return worst_error(all_logits(session, pinned.tokens), pinned.logits, pinned.tokens.size());
  };
  EXPECT_LT(error(DType::f32, Math::exact), 1e-4);
  EXPECT_LT(error(DType::f16, Math::exact), 0.03);
  EXPECT_LT(error(DType::bf16, Math::exact), 0.2);
  EXPECT_LT(error(DType::f32, Math::fast), 0.3);
}

TEST_P(Checkpoints, GiveTheSameBitsHoweverTheyAreFed) {
  const Case pinned(GetParam());
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Logits at_once =
        all_logits(pinned.model, pinned.tokens,
                   {.dtype = dtype, .threads = 1, .context = context_for(pinned)});
    for (const int batch : {1, 7}) {
      const LoadOptions options{
          .dtype = dtype, .threads = 3, .context = context_for(pinned), .batch_size = batch};
      Session session(Model::load(pinned.model, options));
      EXPECT_EQ(all_logits(session, pinned.tokens), at_once);

      session.truncate(5);  // Now only the last logits are wanted, over a cache with stale entries.
      const auto last = session.feed(std::span(pinned.tokens).subspan(5));
      EXPECT_TRUE(std::ranges::equal(last, std::span(at_once).last(last.size())));
    }
  }
}

TEST(Sessions, AreLeftAsTheyWereByAnError) {
  const Case pinned("gpt2-bnb-nf4");
  Session session(
      Model::load(pinned.model, {.dtype = DType::f32, .math = Math::exact, .context = 64}));
  EXPECT_THAT(
      [&] {
        session.feed(std::vector<Token>{1, 320});
      },
      FailsWith("token 320", "vocabulary"));
  EXPECT_THAT([&] { session.feed(std::vector<Token>{-1}); }, FailsWith("token -1"));
  EXPECT_THAT([&] { session.feed(std::vector<Token>(65)); }, FailsWith("65", "64"));
  EXPECT_THAT([&] { session.feed({}); }, FailsWith("no tokens"));
  session.add_hook("blocks.0.attn.hook_v", [](Activation& v) { v.values[0] = NAN; });
  EXPECT_THAT([&] { session.feed(pinned.tokens); }, FailsWith("expected finite logits"));
  session.clear_hooks();
  EXPECT_LT(worst_error(all_logits(session, pinned.tokens), pinned.logits, pinned.tokens.size()),
            1e-4);
}

TEST(Dtypes, FollowTheEmbeddingAndHalveTheCache) {
  const auto info = [](const char* name, const LoadOptions& options) {
    return Model::load(Case(name).model, options).info();
  };
  const ModelInfo half = info("qwen2-bf16-sharded", {});
  EXPECT_EQ(half.dtype, DType::bf16);
  EXPECT_EQ(half.kv_dtype, DType::bf16);
  const ModelInfo wide = info("qwen2-bf16-sharded", {.dtype = DType::f32, .math = Math::exact});
  EXPECT_EQ(wide.cache_bytes_per_token, 2 * half.cache_bytes_per_token);
  const ModelInfo quantized = info("llama-mlx-4bit", {});
  EXPECT_EQ(quantized.dtype, DType::f32);
  EXPECT_EQ(quantized.kv_dtype, DType::f16);
}

TEST(Recipes, ShrinkTheWeightsAndStayNearTheLogits) {
  const Case pinned("qwen2-bf16-sharded");
  const uint64_t unquantized = Model::load(pinned.model).info().weight_bytes;
  for (const std::string recipe : {"q4_0", "q4_k_m", "q5_k_m", "q8_0", "nf4", "affine_4",
                                   "affine_6", "affine_8", "mixed_4_6", "mixed_4_8"}) {
    Session session(
        Model::load(pinned.model, {.dtype = DType::f32, .math = Math::exact, .quantize = recipe}));
    const double error =
        worst_error(all_logits(session, pinned.tokens), pinned.logits, pinned.tokens.size());
    const bool is_8_bit = recipe == "q8_0" || recipe == "affine_8";
    EXPECT_LT(session.model().info().weight_bytes, unquantized * 6 / 10) << recipe;
    EXPECT_GT(error, 1e-3) << recipe;
    EXPECT_LT(error, is_8_bit ? 0.1 : 1.0) << recipe;
  }
  EXPECT_THAT([] { Model::load(Case("llama-mlx-4bit").model, {.quantize = "q8_0"}); },
              FailsWith("quantized already"));
}

TEST(Rope, TellsFarPositionsApart) {
  const RopeSpec rope = describe_rope(Config(), 64, false);
  for (const int64_t position : {256, 257, 32001, 32002}) {
    const std::vector<float> table = tabulate_rotations(rope, {&position, 1}, false);
    for (int pair = 0; pair < 32; ++pair) {
      const double angle = position * std::pow(10000.0, -pair / 32.0);
      EXPECT_NEAR(table[pair], std::cos(angle), 0x1p-8);  // bf16's rounding.
      EXPECT_NEAR(table[32 + pair], std::sin(angle), 0x1p-8);
    }
  }
}

}  // namespace
}  // namespace bitlens::testing
