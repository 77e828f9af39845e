#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "families/rope.h"
#include "model/models.h"
#include "model/rotations.h"
#include "support/errors.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

// Two f32 passes differ only in the order of their sums, by up to 3e-5. In 16 bits, the median's
// limit is two to three times PyTorch's highest on tiny random models, which is 0.003 in f16 and
// 0.026 in bf16. Fast math keeps 8 bits of an activation, as bf16 does. Rounding moves all
// positions much alike, so the worst is held to three times the median's limit.
constexpr RowErrors kF32Limits{.median = 1e-4, .worst = 1e-4};
constexpr RowErrors kF16Limits{.median = 0.01, .worst = 0.03};
constexpr RowErrors kEightBitLimits{.median = 0.05, .worst = 0.15};

/// gemma4-gguf magnifies rounding several times as much as a typical case, in f32 too. Its worst
/// position in bf16 is off by 0.16.
constexpr RowErrors kSensitiveBf16Limits{.median = 0.05, .worst = 0.2};

::testing::AssertionResult are_within(const RowErrors& limits, const Logits& found,
                                      const Logits& expected, size_t rows) {
  const RowErrors errors = row_errors(found, expected, rows);
  return ::testing::AssertionResult(errors.median < limits.median && errors.worst < limits.worst)
         << "the median position is off by " << errors.median << ", and the worst by "
         << errors.worst;
}

TEST(RowErrors, AreRelativeToEachRow) {
  const RowErrors errors = row_errors({3, 4, 0, 0, 0, 11}, {3, 4, 1, 1, 0, 10}, 3);
  EXPECT_DOUBLE_EQ(errors.median, 0.1);
  EXPECT_DOUBLE_EQ(errors.worst, 1);
  EXPECT_EQ(worst_error({0, 0}, {0, 0}, 1), 0);
}

TEST(RowErrors, MeetNoLimitIfAValueIsMissingOrNotFinite) {
  const Logits right{1, 2, 3};
  const auto is_incomparable = [](const RowErrors& errors) {
    return std::isnan(errors.median) && std::isnan(errors.worst);
  };
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    for (size_t row = 0; row < right.size(); ++row) {
      Logits wrong = right;
      wrong[row] = value;
      EXPECT_TRUE(is_incomparable(row_errors(wrong, right, 3)));
      EXPECT_TRUE(is_incomparable(row_errors(right, wrong, 3)));
      EXPECT_TRUE(is_incomparable(row_errors(wrong, wrong, 3)));
    }
  }
  EXPECT_TRUE(is_incomparable(row_errors({1, 2}, right, 3)));
  EXPECT_TRUE(is_incomparable(row_errors({}, {}, 3)));
}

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
  const auto is_near = [&](DType dtype, Math math, const RowErrors& limits) {
    Session session(
        Model::load(pinned.model, {.dtype = dtype, .math = math, .context = context_for(pinned)}));
    for (const std::string& name : session.model().hook_names()) {
      if (name.ends_with("hook_router_logits")) session.add_hook(name, repeat_choices);
    }
    return are_within(limits, all_logits(session, pinned.tokens), pinned.logits,
                      pinned.tokens.size());
  };
  EXPECT_TRUE(is_near(DType::f32, Math::exact, kF32Limits));
  EXPECT_TRUE(is_near(DType::f16, Math::exact, kF16Limits));
  const bool is_sensitive = GetParam() == std::string_view("families/gemma4-gguf");
  EXPECT_TRUE(
      is_near(DType::bf16, Math::exact, is_sensitive ? kSensitiveBf16Limits : kEightBitLimits));
  EXPECT_TRUE(is_near(DType::f32, Math::fast, kEightBitLimits));
}

TEST_P(Checkpoints, MissTheLoosestLimitsWithWrongLogits) {
  const Case pinned(GetParam());
  const auto is_near = [&](const Logits& logits) {
    return are_within(kSensitiveBf16Limits, logits, pinned.logits, pinned.tokens.size());
  };
  const int64_t width = std::ssize(pinned.logits) / std::ssize(pinned.tokens);

  Logits one_row_zero = pinned.logits;
  std::fill_n(one_row_zero.begin(), width, 0);
  EXPECT_FALSE(is_near(one_row_zero));

  Logits shifted = pinned.logits;
  std::ranges::rotate(shifted, shifted.begin() + width);
  EXPECT_FALSE(is_near(shifted));

  Session without_first_layer(Model::load(
      pinned.model, {.dtype = DType::f32, .math = Math::exact, .context = context_for(pinned)}));
  std::vector<float> input;
  without_first_layer.add_hook("blocks.0.hook_resid_pre", [&](Activation& residual) {
    input.assign(residual.values.begin(), residual.values.end());
  });
  without_first_layer.add_hook("blocks.0.hook_resid_post", [&](Activation& residual) {
    std::ranges::copy(input, residual.values.begin());
  });
  EXPECT_FALSE(is_near(all_logits(without_first_layer, pinned.tokens)));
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

/// What a Qwen2 checkpoint calls a module.
std::string qwen2_tensor_name(const std::string& module) {
  const std::map<std::string, std::string> names{
      {"embed", "model.embed_tokens"},     {"ln1", "input_layernorm"},
      {"attn.q", "self_attn.q_proj"},      {"attn.k", "self_attn.k_proj"},
      {"attn.v", "self_attn.v_proj"},      {"attn.o", "self_attn.o_proj"},
      {"ln2", "post_attention_layernorm"}, {"mlp.gate", "mlp.gate_proj"},
      {"mlp.in", "mlp.up_proj"},           {"mlp.out", "mlp.down_proj"},
      {"ln_final", "model.norm"},          {"unembed", "lm_head"}};
  constexpr std::string_view kBlocks = "blocks.";
  if (!module.starts_with(kBlocks)) return names.at(module);
  const size_t part = module.find('.', kBlocks.size()) + 1;
  return "model.layers." + module.substr(kBlocks.size(), part - kBlocks.size()) +
         names.at(module.substr(part));
}

/// The exact logits of an f32 checkpoint that holds the decoded weights of a quantized Qwen2.
Logits logits_of_dense_twin(const Model& quantized, const Case& original) {
  SafetensorsWriter writer;
  const auto add = [&](const std::string& name, const std::vector<int64_t>& shape,
                       const Array& array) {
    writer.add(name, "F32", shape,
               {reinterpret_cast<const char*>(array.values.data()), array.values.size_bytes()});
  };
  for (const ModuleInfo& module : quantized.modules()) {
    const std::string name = qwen2_tensor_name(module.name);
    std::vector<int64_t> shape{module.rows, module.columns};
    if (module.kind != ModuleInfo::Kind::matrix) shape = {module.columns};
    add(name + ".weight", shape, quantized.weight(module.name));
    if (module.has_bias) add(name + ".bias", {module.rows}, quantized.bias(module.name));
  }
  const TemporaryFolder twin;
  twin.write("model.safetensors", writer.finish());
  Json config = read_json_object(original.model / "config.json");
  config["tie_word_embeddings"] = false;
  twin.write("config.json", config.dump());
  return all_logits(twin.path(), original.tokens);
}

/// The largest relative L2 distance between a matrix of one model and the same of another.
double worst_weight_error(const Model& found, const Model& expected) {
  const auto values = [](const Array& array) {
    return std::vector<float>(array.values.begin(), array.values.end());
  };
  double worst = 0;
  for (const ModuleInfo& module : expected.modules()) {
    const double error =
        worst_error(values(found.weight(module.name)), values(expected.weight(module.name)), 1);
    if (std::isnan(error)) return error;
    worst = std::max(worst, error);
  }
  return worst;
}

TEST(Recipes, RoundTheWeightsAndRunThemAsTheyAre) {
  const Case pinned("qwen2-bf16-sharded");
  const Model unquantized = Model::load(pinned.model);
  // Its rows are too short for Q4_K, so q4_k_m falls back to Q5_0.
  const std::map<std::string, int> fewest_bits{
      {"q4_0", 4},     {"q4_k_m", 5},   {"q5_k_m", 5},   {"q8_0", 8},      {"nf4", 4},
      {"affine_4", 4}, {"affine_6", 6}, {"affine_8", 8}, {"mixed_4_6", 4}, {"mixed_4_8", 4}};
  for (const auto& [recipe, bits] : fewest_bits) {
    SCOPED_TRACE(recipe);
    const Model model =
        Model::load(pinned.model, {.dtype = DType::f32, .math = Math::exact, .quantize = recipe});
    EXPECT_LT(model.info().weight_bytes, unquantized.info().weight_bytes * 6 / 10);

    // A group of normal weights spans about 5 deviations, and rounding to steps of 5 / 2^bits
    // leaves an error of a step over the square root of 12.
    const double rounding = 5 / std::exp2(bits) / std::sqrt(12);
    const double weight_error = worst_weight_error(model, unquantized);
    EXPECT_GT(weight_error, rounding / 1.5);
    EXPECT_LT(weight_error, rounding * 1.5);

    const Logits twin = logits_of_dense_twin(model, pinned);
    Session session(model);
    const Logits exact = all_logits(session, pinned.tokens);
    const Logits fast =
        all_logits(pinned.model, pinned.tokens, {.dtype = DType::f32, .quantize = recipe});
    EXPECT_TRUE(are_within(kF32Limits, exact, twin, pinned.tokens.size()));
    EXPECT_TRUE(are_within(kEightBitLimits, fast, twin, pinned.tokens.size()));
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
