#include "bitlens/batch.h"

#include "model/models.h"
#include "support/errors.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

using Tokens = std::vector<Token>;

Logits rows_of(const Array& array, int64_t sequence, int64_t first, int64_t count) {
  const int64_t width = array.shape[2];
  const auto rows =
      array.values.subspan((sequence * array.shape[1] + first) * width, count * width);
  return {rows.begin(), rows.end()};
}

/// Sequences of one length, each made of a stretch of real tokens between stretches of padding.
struct Padded {
  void add(std::span<const Token> real, int64_t before, int64_t length) {
    for (int64_t place = -before; place < length - before; ++place) {
      const bool is_real = place >= 0 && place < std::ssize(real);
      tokens.push_back(is_real ? real[place] : 3);
      mask.push_back(is_real ? 1 : 0);
    }
    ++sequences;
  }

  BatchInput input(Output output = Output::logits) const {
    return {.sequences = sequences, .tokens = tokens, .mask = mask, .output = output};
  }

  int64_t sequences = 0;
  Tokens tokens;
  std::vector<uint8_t> mask;
};

TEST_P(Checkpoints, GiveTheSameBitsInAPaddedBatch) {
  const Case pinned(GetParam());
  const int64_t length = std::ssize(pinned.tokens);
  const Model model = Model::load(pinned.model, {.context = length});
  const std::span<const Token> all(pinned.tokens);
  const std::pair<std::span<const Token>, int64_t> rows[] = {
      {all, 0}, {all.subspan(7), 7}, {all.first(length - 3), 0}, {all.subspan(2, 5), 3}};
  Padded padded;
  for (const auto& [real, before] : rows) padded.add(real, before, length);

  Batch batch(model);
  const Array plain = batch.run(padded.input());
  const Array last = batch.run(padded.input(Output::last_logits));
  for (const std::string& name : model.hook_names()) batch.add_hook(name, [](Activation&) {});
  EXPECT_TRUE(std::ranges::equal(batch.run(padded.input()).values, plain.values));

  for (int64_t index = 0; index < padded.sequences; ++index) {
    const auto& [real, before] = rows[index];
    const int64_t count = std::ssize(real);
    EXPECT_EQ(rows_of(plain, index, before, count),
              rows_of(Batch(model).run({.tokens = real}), 0, 0, count));
    EXPECT_EQ(rows_of(last, index, 0, 1), rows_of(plain, index, length - 1, 1));
    EXPECT_TRUE(std::ranges::equal(Session(model).feed(real),
                                   rows_of(plain, index, before + count - 1, 1)));
  }
}

TEST_P(Checkpoints, GiveTheSameBitsWhenAPaddedBatchIsContinued) {
  const Case pinned(GetParam());
  const int64_t length = std::ssize(pinned.tokens);
  const Model model = Model::load(pinned.model, {.context = length});
  const std::span<const Token> all(pinned.tokens);
  Padded prompts;
  prompts.add(all.first(9), 0, 9);
  prompts.add(all.first(4), 5, 9);
  Batch batch(model);
  batch.feed(prompts.input(Output::nothing));
  batch.truncate(8);

  Session first(model);
  Session second(model);
  first.feed(all.first(8));
  second.feed(all.first(3));
  for (int64_t place = 8; place < length; ++place) {
    const Tokens next = {all[place], all[place - 5]};
    const Array logits = batch.feed({.sequences = 2, .tokens = next});
    ASSERT_TRUE(std::ranges::equal(first.feed({&next[0], 1}), rows_of(logits, 0, 0, 1))) << place;
    ASSERT_TRUE(std::ranges::equal(second.feed({&next[1], 1}), rows_of(logits, 1, 0, 1))) << place;
  }
}

TEST_P(Checkpoints, GiveTheSameBitsFromALayerOrABranch) {
  const Case pinned(GetParam());
  const int64_t length = std::ssize(pinned.tokens);
  const Model model = Model::load(pinned.model, {.context = length});
  Batch batch(model);
  const Array whole = batch.run({.tokens = pinned.tokens});
  const int64_t layer = model.traits().can_start_anywhere ? 1 : 0;
  const Array residual =
      batch.run({.tokens = pinned.tokens, .stop_layer = layer, .output = Output::residual});
  const Array resumed =
      batch.run({.tokens = pinned.tokens, .residual = residual.values, .first_layer = layer});
  EXPECT_TRUE(std::ranges::equal(resumed.values, whole.values));

  batch.feed({.tokens = pinned.tokens, .output = Output::nothing});
  batch.truncate(length - 2);
  const Tokens variants = {pinned.tokens[length - 2], pinned.tokens[length - 1], 1, 2};
  const auto branch = [&] { return batch.run({.sequences = 2, .tokens = variants}); };
  if (!model.traits().can_branch) {
    EXPECT_THAT(branch, FailsWith("cannot branch"));
    return;
  }
  Tokens other(pinned.tokens.begin(), pinned.tokens.end() - 2);
  other.insert(other.end(), {1, 2});
  EXPECT_EQ(rows_of(branch(), 0, 0, 2), rows_of(whole, 0, length - 2, 2));
  EXPECT_EQ(rows_of(branch(), 1, 0, 2),
            rows_of(Batch(model).run({.tokens = other}), 0, length - 2, 2));
  EXPECT_EQ(batch.length(), length - 2);
}

TEST(Batches, RefuseInputsThatDoNotFit) {
  const Model model = Model::load(Case("llama-mlx-4bit").model, {.context = 8});
  Batch batch(model);
  const Tokens tokens = {1, 2, 3, 4};
  const std::vector<uint8_t> mask = {1, 1};
  const Logits residual(100);
  const auto expect_refusal = [&](const BatchInput& input, const char* part) {
    EXPECT_THAT([&] { batch.run(input); }, FailsWith(part));
  };
  expect_refusal({}, "no tokens");
  expect_refusal({.sequences = 3, .tokens = tokens}, "do not make 3 sequences");
  expect_refusal({.tokens = Tokens{1, 320}}, "outside the vocabulary");
  expect_refusal({.tokens = Tokens(9)}, "context of 8");
  expect_refusal({.tokens = tokens, .mask = mask}, "a mask of 4");
  expect_refusal({.tokens = tokens, .residual = residual}, "a residual of 4 tokens");
  expect_refusal({.tokens = tokens, .first_layer = 1}, "needs the residual");
  expect_refusal({.tokens = tokens, .stop_layer = 3, .output = Output::residual}, "layer 3 of 2");
  expect_refusal({.tokens = tokens, .stop_layer = 1}, "no logits");
  batch.feed({.sequences = 2, .tokens = tokens});
  expect_refusal({.tokens = tokens}, "the 2 that were fed");

  EXPECT_THAT([&] { Batch(model, {.adjustments = {.centre_writes = true}}); },
              FailsWith("do not centre"));
  const Adjustments short_bias{.biases = {{"blocks.0.attn.o", {1, 2}}}};
  EXPECT_THAT([&] { Batch(model, {.adjustments = short_bias}); }, FailsWith("128 values"));
  EXPECT_THAT([&] { model.weight("blocks.0.q"); }, FailsWith("nearest are blocks.0.attn.q"));
}

/// A Llama of width 1 with one head of 4,096, so that a token's cache is 1 MiB in f32.
void write_model_with_wide_keys(const TemporaryFolder& folder) {
  constexpr int kLayers = 32;
  constexpr int64_t kHead = 4096;
  SafetensorsWriter file;
  const auto add = [&](const std::string& module, const std::vector<int64_t>& shape) {
    const int64_t count = shape.size() == 2 ? shape[0] * shape[1] : shape[0];
    file.add(module + ".weight", "F32", shape, bytes_of(std::vector<float>(count)));
  };
  add("embed_tokens", {2, 1});
  add("norm", {1});
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::string prefix = "layers." + std::to_string(layer) + ".";
    for (const char* norm : {"input_layernorm", "post_attention_layernorm"})
      add(prefix + norm, {1});
    for (const char* plane : {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"})
      add(prefix + plane, {kHead, 1});
    add(prefix + "self_attn.o_proj", {1, kHead});
    for (const char* plane : {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"})
      add(prefix + plane, {1, 1});
  }
  folder.write("model.safetensors", file.finish());
  const Json config = {{"model_type", "llama"},
                       {"vocab_size", 2},
                       {"hidden_size", 1},
                       {"intermediate_size", 1},
                       {"head_dim", kHead},
                       {"num_attention_heads", 1},
                       {"num_hidden_layers", kLayers},
                       {"tie_word_embeddings", true}};
  folder.write("config.json", config.dump());
}

TEST(Batches, RefuseSequencesWhoseCachesTogetherExceedMemory) {
  const TemporaryFolder folder;
  write_model_with_wide_keys(folder);
  Batch batch(Model::load(folder.path(), {.context = 8192}));
  const Tokens tokens(size_t{512} * 8192);
  const BatchInput crowd{.sequences = 512, .tokens = tokens, .output = Output::nothing};
  EXPECT_THAT([&] { batch.feed(crowd); }, FailsWith("the cache for 4194304 tokens takes"));
  EXPECT_EQ(batch.feed({.tokens = Tokens{1, 1}}).shape, (std::vector<int64_t>{1, 2, 2}));
}

TEST(Batches, OfEightGiveTheBitsOfChunksOfAnySize) {
  const Case pinned("llama-gguf-q4-k-m");
  Tokens prompt(150);
  for (size_t place = 0; place < prompt.size(); ++place)
    prompt[place] = pinned.tokens[place * place % pinned.tokens.size()];
  Padded crowd;
  for (int64_t shorter = 0; shorter < 8; ++shorter)
    crowd.add(std::span(prompt).subspan(shorter), shorter, std::ssize(prompt));
  const Array together = Batch(Model::load(pinned.model, {.context = 150})).run(crowd.input());
  for (const int chunk : {1, 7, 64}) {
    EXPECT_EQ(all_logits(pinned.model, prompt, {.context = 150, .batch_size = chunk}),
              rows_of(together, 0, 0, std::ssize(prompt)));
  }
}

}  // namespace
}  // namespace bitlens::testing
