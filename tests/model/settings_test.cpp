// A setting of config.json that can change the mathematics is obeyed or refused.

#include <gtest/gtest.h>

#include "families/registry.h"
#include "forward/blocks/attention.h"
#include "forward/blocks/latent_attention.h"
#include "model/models.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

/// The spec of a tiny model of a family, with `settings` on top.
ModelSpec spec_with(std::string_view family, std::string_view settings) {
  const Config tiny = Config::parse(R"({
    "vocab_size": 64, "hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 6,
    "num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 32, "num_experts": 4,
    "num_experts_per_tok": 2, "moe_intermediate_size": 64})");
  const Config named(Json{{"model_type", family}});
  return describe_model({.path = "tiny", .config = Config::parse(settings).over(named).over(tiny)});
}

AttentionBlock attention_with(std::string_view family, std::string_view settings, int layer = 5) {
  return spec_with(family, settings).stack.layers[layer].get<AttentionBlock>();
}

void expect_same_rope(std::string_view family, std::string_view first, std::string_view second) {
  SCOPED_TRACE(first);
  const AttentionBlock found = attention_with(family, first);
  const AttentionBlock expected = attention_with(family, second);
  EXPECT_EQ(found.rope->frequencies, expected.rope->frequencies);
  EXPECT_EQ(found.rope->magnitude, expected.rope->magnitude);
  EXPECT_EQ(found.rope->original_context, expected.rope->original_context);
  EXPECT_EQ(found.query_growth, expected.query_growth);
}

TEST(Settings, ThatAFamilyDoesNotReadAreRefusedByName) {
  const auto expect_refusal = [](const char* family, const char* settings, const char* part) {
    EXPECT_THAT([&] { spec_with(family, settings); }, FailsWith(part)) << settings;
  };
  expect_refusal("llama", R"({"attn_logit_softcapping": 50})", "attn_logit_softcapping");
  expect_refusal("llama", R"({"embedding_multiplier": 12})", "embedding_multiplier");
  expect_refusal("llama", R"({"attention_chunk_size": 8192})", "attention_chunk_size");
  expect_refusal("llama", R"({"no_rope_layers": [1, 1, 1, 0, 1, 1]})", "no_rope_layers");
  expect_refusal("llama", R"({"llama_4_scaling": {"beta": 0.1}})", "llama_4_scaling");
  expect_refusal("qwen2", R"({"rope_traditional": true})", "rope_traditional");
  expect_refusal("qwen3", R"({"use_bidirectional_attention": true})", "bidirectional");
  expect_refusal("olmo3", R"({"clip_qkv": 8})", "clip_qkv");
  expect_refusal("granite", R"({"position_embedding_type": "alibi"})", "alibi");
  expect_refusal("granite", R"({"layer_types": ["chunked_attention"]})", "layer_types");
  expect_refusal("cohere2", R"({"use_parallel_block": false})", "use_parallel_block");
  expect_refusal("gpt_oss", R"({"swiglu_alpha": 1})", "swiglu_alpha");
  expect_refusal("qwen3_5", R"({"output_gate_type": "sigmoid"})", "output_gate_type");
  expect_refusal("mixtral", R"({"norm_topk_prob": false})", "norm_topk_prob");
  expect_refusal("qwen3_moe", R"({"scoring_func": "sigmoid"})", "scoring_func");
  expect_refusal("glm4_moe", R"({"scoring_func": "softmax"})", "scoring_func");
  expect_refusal("granitemoehybrid", R"({"position_embedding_type": "alibi"})", "alibi");
  expect_refusal("nemotron_h", R"({"hybrid_override_pattern": "M", "mamba_num_heads": 8,
                   "mamba_head_dim": 32, "mamba_dt_limit": [0, 5]})",
                 "time_step_limit");
  expect_refusal("llama", R"({"rope_scaling": {"type": "dynamic", "factor": 1, "alpha": 9}})",
                 "RoPE: the setting \"alpha\"");
  expect_refusal("gemma3", R"({"rope_parameters": {"sliding_attention": {"novel": 1}}})", "novel");
  expect_refusal("mistral", R"({"rope_parameters": {"llama_4_scaling_beta": 0.1}})", "llama_4");
  expect_refusal("llama", R"({"per_layer_config": {"2": {"rms_norm_eps": 0.1}}})",
                 "layer 2: the setting \"rms_norm_eps\"");
  expect_refusal("llama", R"({"per_layer_config": {"2": {"skip": ["mlp"]}}})", "skip");
}

TEST(Settings, ThatAreNeutralOrLeftOverChangeNothing) {
  const Case pinned("families/mistral-long");
  const EditableModel copy(pinned);
  copy.patch_config(R"({
    "rope_interleaved": false, "logit_scale": 1.0, "no_rope_layers": [], "pretraining_tp": 2,
    "routed_scaling_factor": 2.5, "trained_by": {"alibi": true},
    "rope_parameters": {"attn_factor": 0.9, "mrope_section": [1, 2], "llama_4_scaling_beta": 0}})");
  const std::vector<Token> tokens = {3, 14, 15, 9, 26};
  EXPECT_EQ(all_logits(copy.path(), tokens), all_logits(pinned.model, tokens));

  const std::string rope =
      R"({"llama_4_scaling_beta": 0.5, "original_max_position_embeddings": 8})";
  const std::string twice = R"({"rope_scaling": )" + rope + R"(, "rope_parameters": )" + rope + "}";
  EXPECT_EQ(attention_with("ministral3", twice).query_growth, 0.5);

  const ModelSpec cohere = spec_with("cohere2", R"({
    "position_embedding_type": "rope_gptj", "use_parallel_block": true, "rotary_pct": 1.0,
    "logit_scale": 0.25, "attn_logit_softcapping": null})");
  EXPECT_EQ(cohere.logit_scale, 0.25);
}

TEST(Settings, ThatAreAbsentOrNullHaveTransformersDefaultRope) {
  constexpr std::string_view kNull = R"({"rope_parameters": null, "rope_scaling": null})";
  for (const std::string_view absent : {std::string_view("{}"), kNull}) {
    expect_same_rope("gpt_oss", absent, R"({"rope_scaling": {"rope_type": "yarn", "factor": 32,
      "beta_fast": 32, "beta_slow": 1, "truncate": false, "original_max_position_embeddings": 4096}})");
    expect_same_rope("ministral3", absent, R"({"rope_parameters": {"type": "yarn", "factor": 16,
      "rope_theta": 1e6, "original_max_position_embeddings": 16384, "mscale": 1,
      "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}})");
    expect_same_rope("gemma4", absent, R"({"rope_parameters": {"full_attention": {
      "rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  }
}

TEST(Settings, ThatAWrapperLeavesOutAreLlamasFirstSizes) {
  const ModelSpec spec =
      describe_model({.path = "wrapper",
                      .config = Config::parse(R"({"model_type": "llama", "text_config": {}})")});
  EXPECT_EQ(spec.layer_count(), 32);
  EXPECT_EQ(spec.width(), 4096);
}

TEST(Settings, ThatAreGivenTwiceRankAsInTransformers) {
  expect_same_rope("llama", R"({"original_max_position_embeddings": 64, "rope_scaling": {
                     "type": "yarn", "factor": 4, "original_max_position_embeddings": 512}})",
                   R"({"rope_scaling": {
                     "type": "yarn", "factor": 4, "original_max_position_embeddings": 64}})");
  expect_same_rope("gpt_neox", R"({"rotary_emb_base": 500, "rope_theta": 10000})",
                   R"({"rope_parameters": {"rope_theta": 500}})");
}

TEST(Settings, MayGiveAnyFamilysSlidingLayersTheirOwnRope) {
  constexpr std::string_view kByKind = R"({"rope_parameters": {
    "full_attention": {"rope_theta": 900}, "sliding_attention": {"rope_theta": 300}}})";
  EXPECT_EQ(attention_with("gemma2", kByKind, 0).rope->base, 300);
  EXPECT_EQ(attention_with("gemma2", kByKind, 1).rope->base, 900);
}

TEST(Settings, SharpenLatentAttentionUnderAnyScaling) {
  const auto scale_under = [](const std::string& type) {
    const std::string rope = R"({"factor": 4, "mscale_all_dim": 1, "type": ")" + type + "\"}";
    ModelSpec spec =
        spec_with("deepseek_v3", R"({"first_k_dense_replace": 6, "rope_scaling": )" + rope + "}");
    return spec.stack.layers[0].get<LatentAttentionBlock>().scale;
  };
  EXPECT_EQ(scale_under("dynamic"), scale_under("yarn"));
  EXPECT_GT(scale_under("dynamic"), scale_under("default"));
}

TEST(Settings, MaySpellAnInfiniteTimeStepAsAHugeNumber) {
  const ModelSpec spec = spec_with("nemotron_h", R"({"hybrid_override_pattern": "MM",
    "mamba_num_heads": 8, "mamba_head_dim": 32, "time_step_limit": [0.0, 1e308]})");
  EXPECT_EQ(spec.layer_count(), 2);
}

TEST(Settings, ThatNameNoActivationLeaveGemmaItsGelu) {
  EXPECT_EQ(spec_with("gemma2", R"({"hidden_activation": null})")
                .stack.layers[0]
                .get<MlpBlock>()
                .nonlinearity,
            Nonlinearity::gelu_tanh);
}

}  // namespace
}  // namespace bitlens::testing
