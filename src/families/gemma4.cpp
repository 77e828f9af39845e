// Gemma 4: Gemma 3's block with plain gains, wider heads on full layers, and by choice shared keys
// and values, an input for each layer, and experts beside the MLP.

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/family.h"
#include "families/gemma.h"
#include "families/parts.h"
#include "families/rope.h"
#include "forward/blocks/layer_input.h"

namespace bitlens {
namespace {

/// Older configs give full layers their sizes by these keys, and not by `per_layer_config`.
Config with_full_layer_sizes(const Config& config) {
  if (config.has("per_layer_config")) return config;
  Config wide = config.with("head_dim", config.positive("global_head_dim", 512));
  if (!config.flag("attention_k_eq_v", false) || !config.has("num_global_key_value_heads"))
    return wide;
  return wide.with("num_key_value_heads", config.positive("num_global_key_value_heads"));
}

ExpertsBlock gemma4_experts(LayerParts parts, const MlpBlock& shared) {
  parts.config = parts.config.with("num_experts_per_tok", parts.config.positive("top_k_experts"));
  ExpertsBlock mixture =
      parts.experts("router.proj", "experts", parts.config.size("moe_intermediate_size"));
  mixture.nonlinearity = shared.nonlinearity;
  mixture.shared = shared;
  mixture.routing.renormalizes = true;
  // An NVFP4 GGUF has these scales folded into the experts' own.
  mixture.routing.scales = {.name = parts.name("router.per_expert_scale", "ffn_down_exps.scale"),
                            .channels = mixture.router.rows,
                            .gguf_may_omit = true};
  mixture.router_norm = parts.norm("router.scale", "ffn_gate_inp.scale");
  mixture.router_norm->gain_factor = 1 / std::sqrt(static_cast<float>(parts.width()));
  mixture.input_norm = parts.norm("pre_feedforward_layernorm_2", "pre_ffw_norm_2");
  mixture.output_norm = parts.norm("post_feedforward_layernorm_2", "post_ffw_norm_2");
  mixture.shared_norm = parts.norm("post_feedforward_layernorm_1", "post_ffw_norm_1");
  return mixture;
}

LayerSpec gemma4_layer(LayerParts parts, int64_t first_shared, int64_t own_width) {
  const Config config = parts.config;
  const bool is_last = parts.index + 1 == config.size("num_hidden_layers");
  const bool slides = parts.slides((parts.index + 1) % 6 != 0) && !is_last;
  if (!slides) parts.config = with_full_layer_sizes(config);
  if (parts.index >= first_shared && config.flag("use_double_wide_mlp", false)) {
    parts.config = parts.config.with("intermediate_size", 2 * config.positive("intermediate_size"));
  }
  const bool has_bias = config.flag("attention_bias", false);
  LayerSpec layer = gemma_sandwich_layer(parts, {.qkv_bias = has_bias,
                                                 .output_bias = has_bias,
                                                 .head_norms = true,
                                                 .slides = slides,
                                                 .has_local_rope = slides});
  AttentionBlock& attention = layer.get<AttentionBlock>();
  attention.scale = 1;
  attention.is_always_causal = !slides;
  attention.v_norm = attention.k_norm;
  attention.v_norm->has_gain = false;
  if (!slides && config.flag("attention_k_eq_v", false)) attention.v.reset();

  const MlpBlock mlp = layer.get<MlpBlock>();
  if (config.flag("enable_moe_block", false))
    layer.branch<MlpBlock>().block = gemma4_experts(parts, mlp);
  if (own_width > 0) {
    const LayerInputBlock own{
        mlp.nonlinearity,
        LinearSpec{parts.name("per_layer_input_gate", "inp_gate"), own_width, parts.width()},
        LinearSpec{parts.name("per_layer_projection", "proj"), parts.width(), own_width},
        parts.index * own_width};
    layer.add({}, own).post_norm = parts.norm("post_per_layer_input_norm", "post_norm");
  }
  layer.output_scale = ArraySpec{parts.name("layer_scalar", "layer_output_scale")};
  return layer;
}

/// Points a layer at the keys and values of the last unshared layer of its kind.
void share_keys(ModelSpec& spec, int64_t layer, int64_t first_shared) {
  AttentionBlock& attention = spec.stack.layers[layer].get<AttentionBlock>();
  const auto is_alike = [&](const AttentionBlock& other) {
    return other.window == attention.window && other.kv_heads == attention.kv_heads &&
           other.head_width == attention.head_width;
  };
  int64_t source = first_shared - 1;
  while (source >= 0 && !is_alike(spec.stack.layers[source].get<AttentionBlock>())) --source;
  if (source < 0)
    fail("layer {} shares keys and values, but no earlier layer of its kind has any", layer);

  attention.source_layer = source;
  attention.k = attention.v = std::nullopt;
  attention.k_norm = attention.v_norm = std::nullopt;
  // Some checkpoints hold these all the same.
  for (const char* unused : {"k_proj", "v_proj", "k_norm"})
    spec.ignored_tensors.push_back(fmt::format("layers.{}.self_attn.{}.weight", layer, unused));
  for (const char* unused : {"k", "v", "k_norm"})
    spec.ignored_tensors.push_back(fmt::format("blk.{}.attn_{}.weight", layer, unused));
}

ModelSpec describe_gemma4(const Config& given) {
  constexpr std::string_view kRope =
      R"({"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}})";
  const Config config = with_default_rope(given, kRope).with_defaults(R"({
    "max_position_embeddings": 131072, "sliding_window": 512, "hidden_size_per_layer_input": 256,
    "rope_theta": 1e6})");
  const int64_t layers = config.size("num_hidden_layers");
  const int64_t first_shared = layers - config.integer("num_kv_shared_layers", 0);
  if (first_shared < 1) fail("expected fewer than {} layers to share keys and values", layers);
  constexpr std::string_view kOwnWidth = "hidden_size_per_layer_input";
  const int64_t own_width = config.integer(kOwnWidth, 0) != 0 ? config.size(kOwnWidth) : 0;
  ModelSpec spec = stack_gemma_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    return gemma4_layer(parts, first_shared, own_width);
  });
  for (int64_t layer = first_shared; layer < layers; ++layer) share_keys(spec, layer, first_shared);
  spec.sees_tiles_both_ways = config.is_text("use_bidirectional_attention");
  spec.image_filler = static_cast<Token>(config.find("pad_token_id").integer(-1, INT32_MAX, 0));
  if (spec.image_filler < 0 || spec.image_filler >= spec.vocabulary()) spec.image_filler = 0;

  if (own_width > 0) {
    spec.side_input =
        LayerInputsBlock{LinearSpec{{"embed_tokens_per_layer", "per_layer_token_embd"},
                                    spec.vocabulary(),
                                    layers * own_width},
                         LinearSpec{{"per_layer_model_projection", "per_layer_model_proj"},
                                    layers * own_width,
                                    spec.width()},
                         NormSpec{{"per_layer_projection_norm", "per_layer_proj_norm"},
                                  own_width,
                                  spec.final_norm.epsilon}};
  }
  return spec;
}

/// GGUF has one set of head widths for sliding layers and one for full layers, and only its tensors
/// tell of experts and of values that are the keys.
void complete_gemma4_config(Json& config, const StoredTensors& tensors) {
  const Config read(config);
  const std::vector<std::string> types = read.texts("layer_types");
  for (size_t layer = 0; layer < types.size(); ++layer) {
    const bool slides = types[layer] == "sliding_attention";
    for (const std::string key : {"head_dim", "v_head_dim", "rotary_dim"}) {
      config["per_layer_config"][std::to_string(layer)][key] =
          read.size(slides ? "sliding_" + key : key);
    }
    const auto has = [&](const char* name) {
      return tensors.contains(fmt::format("blk.{}.{}.weight", layer, name));
    };
    if (has("attn_k") && !has("attn_v")) config["attention_k_eq_v"] = true;
    if (has("ffn_gate_inp")) config["enable_moe_block"] = true;
  }
  // No key says so, but only the models with an input for each layer see a picture causally.
  if (read.integer("hidden_size_per_layer_input", 0) == 0)
    config["use_bidirectional_attention"] = "vision";
  config["top_k_experts"] = config["num_experts_per_tok"];
}

GgufValue sliding_head_width(const ModelOutline& model) { return model.sliding->head_width; }

/// The MLP beside the experts counts as a dense one, and not as a shared expert.
GgufValue gemma4_mlp_widths(const ModelOutline& model) {
  return count_per_layer(model.sizes([](const LayerOutline& layer) { return layer.mlp->up.rows; }));
}

}  // namespace

Family gemma4_family() {
  Family family{"gemma4", describe_gemma4};
  family.wrappers.encoders = {"embed_audio", "embed_vision"};
  family.wrappers.tying_by_default = {"gemma4", "gemma4_unified"};
  family.mlx.renamings = {{"experts.0.", "experts.switch_glu."}};
  // Under the older keys, the full layers' RoPE would pass for that of all layers.
  family.mlx.reads_older_config = false;

  family.gguf.bare_tensors = {".scale"};
  family.gguf.merging_tokenizer = "gemma4";
  family.gguf.restate = [](GgufContents& file) {
    file.rename_tensors("ffn_gate_inp.per_expert_scale", "ffn_down_exps.scale");
    file.rename_tensors("layer_scalar", "layer_output_scale");
    file.rename_tensors("model.vision_tower", "vision_tower");
  };
  family.gguf.complete_config = complete_gemma4_config;
  family.gguf.rope_divisors = [](const ModelOutline& model) {
    return std::vector<RopeDivisors>{{"rope_freqs.weight", model.rope.frequencies}};
  };
  family.gguf.lends_keys = true;
  family.gguf.keys = {
      {.name = "feed_forward_length", .value = gemma4_mlp_widths},
      {.name = "attention.sliding_window_pattern", .value = sliding_layers},
      {"attention.key_length_swa", "/sliding_head_dim", sliding_head_width},
      {"attention.value_length_swa", "/sliding_v_head_dim", sliding_head_width},
      {"rope.dimension_count_swa", "/sliding_rotary_dim", sliding_head_width},
      {"rope.freq_base_swa", "/rope_local_base_freq",
       [](const ModelOutline& model) -> GgufValue { return model.sliding->rope->base; }},
      {"attention.shared_kv_layers", "/num_kv_shared_layers",
       [](const ModelOutline& model) -> GgufValue {
         return int64_t{std::ranges::count_if(
             model.layers, [](const LayerOutline& layer) { return !layer.attention->k; })};
       }},
      {"embedding_length_per_layer_input", "/hidden_size_per_layer_input",
       [](const ModelOutline& model) -> GgufValue {
         return model.spec.side_input ? model.spec.side_input->as<LayerInputsBlock>()->norm.width
                                      : 0;
       }},
  };
  return family;
}

/// The 12B model, which has the same decoder. Its GGUF files are gemma4's.
Family gemma4_unified_family() {
  const auto describe = [](const Config& config) {
    return describe_gemma4(config.with_defaults(R"({
      "hidden_size_per_layer_input": 0, "max_position_embeddings": 262144, "sliding_window": 1024})"));
  };
  return {.name = "gemma4_unified",
          .describe = describe,
          .is_writable = false,
          .wrappers = {.encoders = {"vision_embedder"}}};
}

}  // namespace bitlens
