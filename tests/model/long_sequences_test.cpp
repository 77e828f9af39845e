// What a sequence's cache must do once it no longer holds all of the past.

#include <gtest/gtest.h>

#include "families/registry.h"
#include "forward/state/sequence_cache.h"
#include "model/models.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

class ForgetfulCaches : public ::testing::TestWithParam<const char*> {
 protected:
  const Case pinned_{std::string("families/") + GetParam()};
  const std::span<const Token> tokens_ = pinned_.tokens;
  const Model model_ = Model::load(
      pinned_.model,
      {.dtype = DType::f32, .math = Math::exact, .context = std::ssize(tokens_), .batch_size = 6});

  /// How far logits are from the reference's at `position`.
  double error_at(int64_t position, std::span<const float> found) const {
    const auto expected = std::span(pinned_.logits).subspan(position * found.size(), found.size());
    return worst_error({found.begin(), found.end()}, {expected.begin(), expected.end()}, 1);
  }
};

INSTANTIATE_TEST_SUITE_P(Fixtures, ForgetfulCaches,
                         ::testing::Values("mistral-long", "gemma3-long", "jamba", "phi3-longrope",
                                           "llama-dynamic", "qwen3-5"));

TEST_P(ForgetfulCaches, GoOnRightlyFromAnyEarlierPosition) {
  Session session(model_);
  session.feed(tokens_);
  for (int64_t kept = std::ssize(tokens_) - 1; kept >= 0;
       kept -= 1 + (std::ssize(tokens_) - kept) / 4) {
    session.truncate(kept);
    EXPECT_LT(error_at(kept, session.feed(tokens_.subspan(kept, 1))), 1e-4) << kept;
  }
}

TEST_P(ForgetfulCaches, AreLeftAsTheyWereByAnError) {
  Session session(model_);
  const int64_t half = std::ssize(tokens_) / 2;
  session.feed(tokens_.first(half));
  session.add_hook("blocks.1.hook_resid_pre", [&](Activation& residual) {
    if (residual.first_position + residual.shape[0] == std::ssize(tokens_)) throw Error("stop");
  });
  EXPECT_THAT([&] { session.feed(tokens_.subspan(half)); }, FailsWith("stop"));
  session.clear_hooks();
  EXPECT_LT(error_at(half, session.feed(tokens_.subspan(half, 1))), 1e-4);
}

TEST_P(ForgetfulCaches, RunEachTokenOnceInGeneration) {
  Session session(model_);
  int64_t run = 0;
  session.add_hook("hook_embed", [&](Activation& embedding) { run += embedding.shape[0]; });
  for (const Token& token : tokens_) session.feed({&token, 1});
  const int64_t again =
      GetParam() == std::string("phi3-longrope") ? 16 : 0;  // Its original context.
  EXPECT_EQ(run, std::ssize(tokens_) + again);
}

TEST(SlidingLayers, KeepOnlyTheirWindowAndAStep) {
  const ModelSpec spec = describe_model(open_checkpoint(Case("families/gemma3-long").model));
  const auto backend = open_backend({});
  const Inventory inventory = take_inventory(spec);
  const SequenceCache cache(inventory, *backend, {DType::f16, 100000, 16});
  EXPECT_EQ(cache.kv_store(0).capacity, 70 + 16);
  EXPECT_LT(backend->cache_bytes(cache.kv_store(0)), backend->cache_bytes(cache.kv_store(1)) / 500);
}

}  // namespace
}  // namespace bitlens::testing
