// DeepSeek V3 and GLM-4.7-Flash: latent attention, and GLM-4.5's experts.

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "families/biased_routing.h"
#include "families/family.h"
#include "families/rope.h"
#include "forward/blocks/latent_attention.h"

namespace bitlens {
namespace {

/// MLX and GGUF store the two halves of kv_b_proj apart, and transpose each head of the keys'.
void name_latent_products(const LayerParts& parts, LatentAttentionBlock& block) {
  const int64_t rank = block.kv_down.rows;
  block.k_up.rows = block.q.rows;
  block.v_up.rows = block.o.columns;
  block.is_k_up_transposed = parts.config.flag("splits_kv_b_proj", false);
  if (!block.is_k_up_transposed) {
    return split_fused({.name = parts.name("self_attn.kv_b_proj", "attn_kv_b"),
                        .columns = rank,
                        .fused_heads = block.heads,
                        .gguf_keeps_turns = true},
                       {&block.k_up, &block.v_up});
  }
  block.k_up = {parts.name("self_attn.embed_q", "attn_k_b"), block.heads * rank,
                block.q.rows / block.heads};
  block.v_up = {parts.name("self_attn.unembed_out", "attn_v_b"), block.o.columns, rank};
  block.k_up.stacked = block.v_up.stacked = block.heads;
}

LatentAttentionBlock latent_attention(LayerParts parts) {
  const Config& config = parts.config;
  const int64_t heads = config.size("num_attention_heads");
  const int64_t rank = config.size("kv_lora_rank");
  const int64_t turned = config.size("qk_rope_head_dim");
  const int64_t plain = config.size("qk_nope_head_dim");
  const bool has_bias = config.flag("attention_bias", false);
  if (std::cmp_greater(rank + turned, kWidestHead))
    fail("expected a latent and its key at most {} wide, found {}", kWidestHead, rank + turned);
  parts.norm_kind.epsilon = 1e-6F;  // Whatever rms_norm_eps says.

  LatentAttentionBlock block;
  block.heads = heads;
  LinearSpec queries{parts.name("self_attn.q_proj", "attn_q"), 0, parts.width()};
  if (config.integer("q_lora_rank", 0) != 0) {
    queries = {parts.name("self_attn.q_b_proj", "attn_q_b"), 0, config.size("q_lora_rank")};
    block.q_down = {parts.name("self_attn.q_a_proj", "attn_q_a"), queries.columns, parts.width(),
                    has_bias};
    block.q_norm = parts.norm("self_attn.q_a_layernorm", "attn_q_a_norm", queries.columns);
  }
  queries.fused_heads = heads;
  queries.gguf_keeps_turns = true;
  block.q.rows = heads * plain;
  block.rotary_q.rows = heads * turned;
  split_fused(queries, {&block.q, &block.rotary_q});

  block.kv_down.rows = rank;
  block.rotary_k.rows = turned;
  split_fused(
      {parts.name("self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"), 0, parts.width(), has_bias},
      {&block.kv_down, &block.rotary_k});
  block.kv_norm = parts.norm("self_attn.kv_a_layernorm", "attn_kv_a_norm", rank);
  block.o = {parts.name("self_attn.o_proj", "attn_output"), parts.width(),
             heads * config.size("v_head_dim"), has_bias};
  name_latent_products(parts, block);

  block.rope = describe_rope(config, turned, false);
  block.rope.pairing = config.flag("rope_interleave", true) ? Pairing::adjacent : Pairing::halves;
  const Config scaling = config.section("rope_scaling").over(config.section("rope_parameters"));
  const double factor =
      block.rope.scaling == "default" ? 1 : scaling.positive("factor", block.rope.factor);
  const double growth =
      1 + 0.1 * scaling.number("mscale_all_dim", 0) * std::log(std::max(factor, 1.0));
  block.scale = static_cast<float>(growth * growth / std::sqrt(plain + turned));
  return block;
}

ModelSpec stack_latent_layers(const Config& given, int64_t dense_layers) {
  const Config config = without_prediction_layers(given).with_defaults(R"({
    "kv_lora_rank": 512, "qk_rope_head_dim": 64})");
  ModelSpec spec = stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer;
    layer.add(parts.norm("input_layernorm", "attn_norm"), latent_attention(parts));
    layer.add(parts.norm("post_attention_layernorm", "ffn_norm"),
              biased_feed_forward(parts, dense_layers));
    return layer;
  });
  skip_prediction_layers(config, spec);
  spec.ignored_tensors.emplace_back("attn_kv_b.weight");  // Some files repeat the halves whole.
  return spec;
}

ModelSpec describe_deepseek_v3(const Config& config) {
  return stack_latent_layers(config.with_defaults(R"({
    "max_position_embeddings": 4096, "q_lora_rank": 1536, "qk_nope_head_dim": 128,
    "v_head_dim": 128, "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5})"),
                             3);
}

ModelSpec describe_glm4_moe_lite(const Config& config) {
  return stack_latent_layers(config.with_defaults(R"({
    "max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "q_lora_rank": 768,
    "qk_nope_head_dim": 192, "v_head_dim": 256, "routed_scaling_factor": 1.8})"),
                             1);
}

void notice_split_products(Checkpoint& checkpoint) {
  if (checkpoint.tensors.contains("layers.0.self_attn.embed_q.weight"))
    checkpoint.config = Config::parse(R"({"splits_kv_b_proj": true})").over(checkpoint.config);
}

/// Ollama swaps the meanings of GLM's lengths. It and early converters leave out DeepSeek's groups.
void restate_deepseek_file(GgufContents& file) {
  if (file.architecture == "glm4moelite") {
    file.keys.erase("attention.key_length_mla");
    file.keys.erase("attention.value_length_mla");
  }
  if (file.keys.value("expert_count", Json()) == 256 && !file.keys.contains("expert_group_count"))
    file.keys.update({{"expert_group_count", 8}, {"expert_group_used_count", 4}});
}

void complete_deepseek_config(Json& config, const StoredTensors& tensors) {
  const Config given(config);
  config["splits_kv_b_proj"] = tensors.contains("blk.0.attn_k_b.weight");
  // In newer files, key_length and value_length describe the latent and not the heads.
  config["qk_nope_head_dim"] =
      given.size("gguf_key_width", given.size("head_dim")) - given.size("rotary_dim");
  config["qk_rope_head_dim"] = given.size("rotary_dim");
  config["v_head_dim"] = given.size("gguf_value_width", given.size("v_head_dim"));
  Json& rope = config["rope_parameters"];
  rope["mscale"] = rope["mscale_all_dim"] = 10 * given.number("gguf_yarn_rate", 0);
}

}  // namespace

Family deepseek_v3_family() {
  Family family{"deepseek_v3", describe_deepseek_v3, false};
  family.safetensors.after_reading = notice_split_products;
  family.wrappers.encoders = {"mm_projector"};  // Of Kimi K2.5, which has this decoder.
  family.gguf.architecture = "deepseek2";
  family.gguf.other_architectures = {"glm4moelite"};
  family.gguf.restate = restate_deepseek_file;
  family.gguf.defaults = R"({"q_lora_rank": 0, "norm_topk_prob": false, "n_group": 1,
                             "topk_group": 1, "routed_scaling_factor": 1})";
  family.gguf.complete_config = complete_deepseek_config;
  family.gguf.keys = with_biased_routing_keys({
      {"attention.q_lora_rank", "/q_lora_rank"},
      {"attention.kv_lora_rank", "/kv_lora_rank"},
      {"attention.key_length_mla", "/gguf_key_width"},
      {"attention.value_length_mla", "/gguf_value_width"},
      {"rope.scaling.yarn_log_multiplier", "/gguf_yarn_rate"},
  });
  return family;
}

Family glm4_moe_lite_family() {
  Family family{"glm4_moe_lite", describe_glm4_moe_lite, false};
  family.safetensors.after_reading = notice_split_products;
  family.gguf.written_as = "deepseek2";
  return family;
}

}  // namespace bitlens
