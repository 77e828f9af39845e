#include <map>
#include <set>

#include "model/models.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

constexpr HookOptions kEveryOption{true, true, true, true, true};

TEST_P(Checkpoints, GiveTheSameBitsUnderReadOnlyHooks) {
  const Case pinned(GetParam());
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    const Model model = Model::load(pinned.model, {.dtype = dtype, .context = context_for(pinned)});
    Session plain(model);
    Session hooked(model);
    std::vector<std::string> seen;
    for (const std::string& name : model.hook_names()) {
      hooked.add_hook(name, [&](Activation& activation) { seen.emplace_back(activation.name); });
    }
    EXPECT_EQ(all_logits(hooked, pinned.tokens), all_logits(plain, pinned.tokens));
    seen.resize(model.hook_names().size());  // LongRoPE takes a second pass.
    EXPECT_EQ(seen, model.hook_names());
  }
}

TEST_P(Checkpoints, GiveTheSameBitsWithSplitInputs) {
  const Case pinned(GetParam());
  for (const Math math : {Math::exact, Math::fast}) {
    const DType dtype = math == Math::exact ? DType::f32 : DType::bf16;
    const Model model =
        Model::load(pinned.model, {.dtype = dtype, .math = math, .context = context_for(pinned)});
    Session plain(model);
    const Logits expected = all_logits(plain, pinned.tokens);
    for (const HookOptions& options :
         {HookOptions{.split_qkv_input = true, .attn_result = true, .mlp_in = true},
          HookOptions{.attn_in = true, .ungroup_queries = true}, kEveryOption}) {
      Session split(model, options);
      std::set<std::string> seen;
      for (const std::string& name : model.hook_names(options))
        split.add_hook(name, [&](Activation& activation) { seen.emplace(activation.name); });
      EXPECT_EQ(all_logits(split, pinned.tokens), expected);
      EXPECT_EQ(seen.size(), model.hook_names(options).size());
    }
    Session ungrouped(model, {.ungroup_queries = true});
    EXPECT_EQ(all_logits(ungrouped, pinned.tokens), expected);
  }
}

TEST_P(Checkpoints, FeelEveryHooksEdit) {
  const Case pinned(GetParam());
  const Model model = Model::load(
      pinned.model, {.dtype = DType::f32, .math = Math::exact, .context = context_for(pinned)});
  Session plain(model);
  const Logits unedited = all_logits(plain, pinned.tokens);
  for (const std::string& name : model.hook_names(kEveryOption)) {
    // Gemma 4 normalizes all of q, k and v, which undoes this one.
    if (model.info().shape.family.starts_with("gemma4") && name.ends_with("ln1.hook_scale"))
      continue;
    Session session(model, kEveryOption);
    bool has_values = false;  // An expert may be nobody's choice.
    session.add_hook(name, [&](Activation& activation) {
      has_values |= !activation.values.empty();
      for (size_t i = 0; i < activation.values.size(); i += 2)
        activation.values[i] *= activation.name.ends_with("indices") ? 0 : 0.5F;
    });
    const double change =
        worst_error(all_logits(session, pinned.tokens), unedited, pinned.tokens.size());
    EXPECT_TRUE(has_values ? change > 1e-3 : change <= 1e-3) << name << " " << change;
  }
}

TEST(Hooks, SeeWhatTheirNamesSay) {
  const Case pinned("qwen3-mlx-qkv-bits-groups");
  Session session(Model::load(pinned.model));
  const ModelShape shape = session.model().info().shape;
  std::map<std::string, Logits> values;
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const char* point :
       {"hook_resid_pre", "hook_attn_out", "hook_resid_mid", "attn.hook_k", "attn.hook_pattern"}) {
    session.add_hook(std::string("blocks.1.") + point, [&, point](Activation& activation) {
      values[point].assign(activation.values.begin(), activation.values.end());
      shapes[point] = activation.shape;
    });
  }
  session.feed(std::span(pinned.tokens).first(3));
  EXPECT_THAT(shapes["attn.hook_k"], ::testing::ElementsAre(3, shape.kv_heads, shape.head_width));
  EXPECT_THAT(shapes["attn.hook_pattern"], ::testing::ElementsAre(shape.heads, 3, 3));
  EXPECT_EQ(values["attn.hook_pattern"][0], 1);  // The first token sees itself.
  for (int64_t i = 0; i < 3 * shape.width; ++i) {
    ASSERT_EQ(values["hook_resid_mid"][i],
              values["hook_resid_pre"][i] + values["hook_attn_out"][i]);
  }
  EXPECT_THAT([&] { session.add_hook("blocks.99.hook_resid_pre", {}); }, FailsWith("blocks.99"));
}

TEST(Hooks, MayReplaceTheirValuesAndKeepTheOld) {
  const Case pinned("llama-mlx-4bit");
  const Model model = Model::load(pinned.model);
  for (const char* name : {"blocks.0.attn.hook_z", "blocks.1.hook_v_input", "unembed.hook_out"}) {
    Session edited(model, {.split_qkv_input = true});
    edited.add_hook(name, [](Activation& given) { std::ranges::fill(given.values, 0.25F); });

    Session replaced(model, {.split_qkv_input = true});
    Activation kept;
    Logits original;
    replaced.add_hook(name, [&](Activation& given) {
      kept = given;
      original.assign(given.values.begin(), given.values.end());
      const auto other = std::make_shared<Logits>(given.values.size(), 0.25F);
      given.values = *other;
      given.storage = other;
    });
    EXPECT_EQ(all_logits(replaced, pinned.tokens), all_logits(edited, pinned.tokens));
    EXPECT_TRUE(std::ranges::equal(kept.values, original)) << name;
  }
}

TEST(Hooks, ThatAreWrongAreRefusedByName) {
  const Case pinned("llama-mlx-4bit");
  const Model model = Model::load(pinned.model);
  Session session(model);
  const auto adding = [&](const char* name) {
    return [&session, name] { session.add_hook(name, [](Activation&) {}); };
  };
  EXPECT_THAT(adding("blocks.1.hook_z"), FailsWith("nearest are blocks.1.attn.hook_z"));
  EXPECT_THAT(adding("blocks.0.hook_resid_pots"), FailsWith("are blocks.0.hook_resid_post"));
  EXPECT_THAT(adding("blocks.1.hook_k_input"), FailsWith("use_split_qkv_input"));
  EXPECT_THAT([&] { session.add_hook("hook_embed", {}); }, FailsWith("empty"));
  EXPECT_THAT([&] { Session(model, {.attn_in = true}); }, FailsWith("ungroup"));

  session.add_hook("hook_embed", [](Activation& given) { given.values = given.values.first(3); });
  EXPECT_THAT([&] { session.feed(pinned.tokens); }, FailsWith("hook_embed left 3 values"));

  Session mixture(Model::load(Case("families/mixtral").model));
  mixture.add_hook("blocks.0.mlp.hook_expert_indices",
                   [](Activation& indices) { indices.values[0] = 4; });
  EXPECT_THAT([&] { mixture.feed(std::vector<Token>{1}); }, FailsWith("one of 4 experts"));
}

}  // namespace
}  // namespace bitlens::testing
