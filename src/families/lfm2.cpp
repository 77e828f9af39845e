// LFM2 and its expert model: gated short convolutions in most layers, and Qwen3's attention in the
// rest.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "families/family.h"
#include "families/parts.h"
#include "forward/blocks/short_convolution.h"

namespace bitlens {
namespace {

Block lfm2_mixer(const LayerParts& parts) {
  const Config& config = parts.config;
  const bool is_listed = !config.has("full_attn_idxs") ||
                         std::ranges::count(config.numbers("full_attn_idxs"), parts.index) > 0;
  if (parts.is_listed_as("layer_types", "full_attention", "conv", is_listed)) {
    AttentionBlock attention = parts.attention({});
    attention.q_norm = parts.norm("self_attn.q_layernorm", "attn_q_norm", attention.head_width);
    attention.k_norm = parts.norm("self_attn.k_layernorm", "attn_k_norm", attention.head_width);
    attention.o.name = parts.name("self_attn.out_proj", "attn_output");
    return attention;
  }
  const int64_t width = parts.width();
  const bool has_bias = config.flag("conv_bias", false);
  ShortConvolutionBlock block;
  block.b_in.rows = block.c_in.rows = block.x_in.rows = width;
  split_fused({parts.name("conv.in_proj", "shortconv.in_proj"), 0, width, has_bias},
              {&block.b_in, &block.c_in, &block.x_in});
  const int64_t taps = config.size("conv_L_cache", 3);
  block.kernel = {parts.name("conv.conv", "shortconv.conv"), width, taps, has_bias};
  block.out = {parts.name("conv.out_proj", "shortconv.out_proj"), width, width, has_bias};
  return block;
}

ModelSpec stack_lfm2_layers(const Config& given,
                            const std::function<Block(const LayerParts&)>& describe_feed_forward) {
  Config config = given.with_defaults(R"({"max_position_embeddings": 128000, "rope_theta": 1e6})");
  config =
      config
          .with("rms_norm_eps", config.positive("norm_eps", config.positive("rms_norm_eps", 1e-5)))
          .with_defaults(config.flag("tie_embedding", true) ? R"({"tie_word_embeddings": true})"
                                                            : "{}");
  ModelSpec spec = stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    LayerSpec layer;
    layer.add(parts.norm("operator_norm", "attn_norm"), lfm2_mixer(parts));
    layer.add(parts.norm("ffn_norm", "ffn_norm"), describe_feed_forward(parts));
    return layer;
  });
  spec.final_norm.name = {"embedding_norm", "token_embd_norm"};  // Despite its name, it comes last.
  spec.synonyms = {{"w1", "gate_proj"}, {"w3", "up_proj"}, {"w2", "down_proj"}};
  return spec;
}

ModelSpec describe_lfm2(const Config& config) {
  int64_t mlp_width =
      config.size(config.has("block_ff_dim") ? "block_ff_dim" : "intermediate_size");
  if (config.flag("block_auto_adjust_ff_dim", true)) {
    const int64_t two_thirds = 2 * mlp_width / 3;
    const double scaled = std::min(
        static_cast<double>(two_thirds) * config.positive("block_ffn_dim_multiplier", 1), 0x1p24);
    mlp_width = round_up(static_cast<int64_t>(scaled), config.size("block_multiple_of", 256));
  }
  return stack_lfm2_layers(config, [&](const LayerParts& parts) {
    return parts.gated_mlp("feed_forward", "", mlp_width);
  });
}

ModelSpec describe_lfm2_moe(const Config& config) {
  require_sigmoid_gating(config);
  return stack_lfm2_layers(config, [&](const LayerParts& parts) -> Block {
    if (!parts.is_sparse(parts.index >= config.integer("num_dense_layers", 2)))
      return parts.gated_mlp("feed_forward", "", config.size("intermediate_size"));
    ExpertsBlock mixture = parts.experts("feed_forward.gate", "feed_forward.experts",
                                         config.size("moe_intermediate_size"));
    RoutingSpec& routing = mixture.routing;
    routing.gating = Gating::sigmoid;
    if (config.flag("use_expert_bias", true))
      routing.selection_bias = ArraySpec{parts.name("feed_forward.expert_bias", "exp_probs_b.bias"),
                                         mixture.router.rows};
    routing.renormalizes = config.flag("norm_topk_prob", true);
    routing.sum_epsilon = 1e-6F;
    routing.factor = static_cast<float>(config.positive("routed_scaling_factor", 1));
    return mixture;
  });
}

/// Only its tensors tell a GGUF layer's kind.
void complete_lfm2_config(Json& config, const StoredTensors& tensors) {
  for (size_t layer = 0; layer < config["mlp_layer_types"].size(); ++layer) {
    const bool attends = tensors.contains(fmt::format("blk.{}.attn_output.weight", layer));
    config["layer_types"].push_back(attends ? "full_attention" : "conv");
  }
}

/// Ollama's early files name the last norm as Llama does, and give the MLP's unadjusted width.
void restate_lfm2(GgufContents& file) {
  file.rename_tensors("output_norm", "token_embd_norm");
  const auto gate = file.tensors.find("blk.0.ffn_gate.weight");
  if (gate != file.tensors.end()) file.keys["feed_forward_length"] = gate->second.matrix->rows();
}

Family lfm2_variant(std::string_view name, ModelSpec (*describe)(const Config&),
                    std::string_view architecture) {
  Family family{name, describe, false};
  family.wrappers.tying_by_default = {"lfm2_vl"};
  family.gguf.architecture = architecture;
  family.gguf.defaults = R"({"block_auto_adjust_ff_dim": false})";
  family.gguf.restate = restate_lfm2;
  family.gguf.complete_config = complete_lfm2_config;
  family.gguf.keys = {{"shortconv.l_cache", "/conv_L_cache"},
                      {"expert_weights_scale", "/routed_scaling_factor"},
                      {"expert_gating_func", "/gguf_gating"}};
  return family;
}

}  // namespace

Family lfm2_family() { return lfm2_variant("lfm2", describe_lfm2, "lfm2"); }

Family lfm2_moe_family() { return lfm2_variant("lfm2_moe", describe_lfm2_moe, "lfm2moe"); }

}  // namespace bitlens
