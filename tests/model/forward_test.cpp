// The seams of the forward pass: blocks, operations, inputs and state.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>

#include "bitlens/batch.h"
#include "families/registry.h"
#include "model/models.h"
#include "model/plain_ops.h"
#include "support/core_backend.h"
#include "support/errors.h"
#include "support/runner.h"

namespace bitlens::testing {
namespace {

/// A case's model in exact f32, below the engine.
struct BoundCase : Case {
  explicit BoundCase(const std::string& name, bool has_only_core = false)
      : Case(name),
        checkpoint(open_checkpoint(model)),
        spec(describe_model(checkpoint)),
        stored(bind_weights(spec, checkpoint)),
        backend(has_only_core ? std::make_unique<CoreBackend>(open_backend({.math = Math::exact}))
                              : open_backend({.math = Math::exact})),
        weights(take_inventory(spec), stored, *backend) {}

  int64_t length() const { return std::ssize(tokens); }
  Runner runner(int64_t batch_size) const {
    return {spec, weights, *backend, {DType::f32, length(), batch_size}};
  }

  Checkpoint checkpoint;
  ModelSpec spec;
  StoredWeights stored;
  std::unique_ptr<Backend> backend;
  Weights weights;
};

Logits copy_of(const Array& array) { return {array.values.begin(), array.values.end()}; }

class EveryBlock : public ::testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Fixtures, EveryBlock,
                         ::testing::Values("families/jamba", "families/cohere2-moe-gguf",
                                           "families/gemma4-moe", "families/gemma4-gguf",
                                           "families/qwen3-next", "families/gpt-oss",
                                           "families/lfm2-moe", "families/olmo3",
                                           "families/deepseek-v3", "families/deepseek-v3-gguf",
                                           "families/nemotron-h", "gpt2-bnb-nf4"));

TEST_P(EveryBlock, RunsOverASecondImplementationOfTheOperations) {
  const BoundCase pinned(GetParam());
  PlainOps plain(pinned.stored, pinned.weights.inventory(), pinned.tokens);
  const Value logits = run_head(plain, pinned.spec, run_decoder(plain, pinned.spec));
  EXPECT_LT(worst_error(PlainOps::values_of(logits), pinned.logits, pinned.tokens.size()), 1e-4);

  Batch batch(Model::load(pinned.model,
                          {.dtype = DType::f32, .math = Math::exact, .context = pinned.length()}));
  size_t compared = 0;
  for (const auto& entry : plain.activations) {
    batch.add_hook(entry.first, [&](const Activation& found) {
      ++compared;
      EXPECT_LT(worst_error({found.values.begin(), found.values.end()},
                            PlainOps::values_of(entry.second), 1),
                1e-4)
          << found.name;
    });
  }
  batch.run({.tokens = pinned.tokens});
  EXPECT_EQ(compared, plain.activations.size());
}

TEST_P(EveryBlock, RunsOnABackEndThatHasOnlyTheCore) {
  const BoundCase pinned(GetParam(), true);
  EXPECT_LT(worst_error(pinned.runner(pinned.length()).feed(pinned.tokens), pinned.logits,
                        pinned.tokens.size()),
            1e-4);
}

TEST_P(EveryBlock, OffersThePointsThatItListsInTheirOrder) {
  const Case pinned(GetParam());
  const Model model = Model::load(pinned.model);
  const HookOptions options{.attn_result = true};
  Batch batch(model, {options});
  std::vector<std::string> called;
  for (const std::string& name : model.hook_names(options))
    batch.add_hook(
        name, [&](const Activation& found) { called.emplace_back(found.name); }, Access::read);
  batch.run({.tokens = std::span(pinned.tokens).first(4)});
  EXPECT_EQ(called, model.hook_names(options));
}

TEST(Segments, TakeEmbeddingsInPlaceOfIds) {
  const BoundCase pinned("gpt2-bnb-nf4");
  const std::vector<float> table =
      pinned.stored.linears.at(&pinned.spec.embedding).weight->decode();
  const int64_t width = pinned.spec.width();
  std::vector<float> embeddings;
  for (const Token token : pinned.tokens)
    embeddings.insert(embeddings.end(), table.begin() + token * width,
                      table.begin() + (token + 1) * width);
  const Array level{{pinned.length(), width}, embeddings};
  const GivenEmbeddings given{0, {&level, 1}};
  Runner runner = pinned.runner(pinned.length());
  const Array found = runner.run(
      {.tokens = pinned.length(), .outputs = pinned.length(), .embeddings = {&given, 1}});
  EXPECT_EQ(copy_of(found), runner.feed(pinned.tokens));
}

TEST(Segments, GiveTokensTheirPositionsAndWhatTheySee) {
  // Where every token sees every other, only positions tell their order.
  const BoundCase pinned("qwen2-bf16-sharded");
  const int64_t count = pinned.length();
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  const std::vector<int64_t> last_visible(count, count - 1);
  std::vector<Token> tokens = pinned.tokens;
  Runner runner = pinned.runner(count);
  const auto last_logits = [&] {
    return copy_of(runner.run({.tokens = count,
                               .outputs = 1,
                               .ids = tokens,
                               .positions = positions,
                               .last_visible = last_visible}));
  };
  const Logits in_order = last_logits();
  EXPECT_GT(
      worst_error(in_order, copy_of(runner.run({.tokens = count, .outputs = 1, .ids = tokens})), 1),
      0.01);
  std::reverse(tokens.begin(), tokens.end() - 1);
  EXPECT_GT(worst_error(last_logits(), in_order, 1), 0.01);
  std::reverse(positions.begin(), positions.end() - 1);
  EXPECT_LT(worst_error(last_logits(), in_order, 1), 1e-5);
}

TEST(Snapshots, BringBackWindowsAndRecurrentStatesFromWithinAStep) {
  for (const char* name : {"families/jamba", "families/gemma3-long", "families/nemotron-h"}) {
    const Case pinned(name);
    const std::span<const Token> tokens = pinned.tokens;
    const Model model = Model::load(pinned.model, {.batch_size = 4});
    ASSERT_FALSE(model.info().can_rewind) << name;
    Session session(model);
    int64_t tokens_run = 0;
    session.add_hook("hook_embed", [&](Activation& embedded) {
      tokens_run += std::ssize(embedded.values) / model.info().shape.width;
    });
    const int64_t boundaries[] = {std::ssize(pinned.tokens) - 10, 3};
    session.plan_snapshots(boundaries);
    session.feed(tokens);
    for (const int64_t kept : {boundaries[0], boundaries[0], boundaries[1]}) {
      std::vector<Token> other(tokens.begin(), tokens.begin() + kept);
      other.resize(std::ssize(pinned.tokens), 5);
      session.truncate(kept);
      tokens_run = 0;
      const std::span<const float> resumed = session.feed(std::span(other).subspan(kept));
      EXPECT_EQ(tokens_run, std::ssize(pinned.tokens) - kept) << name;
      Session fresh(model);
      EXPECT_TRUE(std::ranges::equal(resumed, fresh.feed(other))) << name;
    }
  }
}

TEST(Interrupts, EndAStepBetweenLayersAndLeaveTheSequenceAsItWas) {
  const Case pinned("families/jamba");
  const std::span<const Token> tokens = pinned.tokens;
  const Model model = Model::load(pinned.model);
  Session session(model);
  session.feed(tokens.first(3));
  int64_t layers_run = 0;
  for (int64_t layer = 0; layer < model.info().shape.layers; ++layer)
    session.add_hook(fmt::format("blocks.{}.hook_resid_post", layer),
                     [&](Activation&) { ++layers_run; });
  session.set_interrupt_check([&] {
    if (layers_run > 0) throw Error("interrupted");
  });
  EXPECT_THAT([&] { session.feed(tokens.subspan(3)); }, FailsWith("interrupted"));
  EXPECT_EQ(layers_run, 1);

  session.set_interrupt_check({});
  const std::span<const float> resumed = session.feed(tokens.subspan(3));
  Session fresh(model);
  EXPECT_TRUE(std::ranges::equal(resumed, fresh.feed(tokens)));
}

TEST(Models, KeepTheTokenizerThatTheyWereLoadedWith) {
  const EditableModel copy{Case("qwen2-bf16-sharded")};
  const std::vector<Token> expected = Tokenizer::load(copy.path()).encode("the garden");
  const Model model = Model::load(copy.path());
  std::filesystem::remove(copy.path() / "tokenizer.json");
  EXPECT_EQ(model.tokenizer().encode("the garden"), expected);
  const Model without = Model::load(copy.path());
  EXPECT_THAT([&] { without.tokenizer(); }, FailsWith("tokenizer.json"));
}

}  // namespace
}  // namespace bitlens::testing
