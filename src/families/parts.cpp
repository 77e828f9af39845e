#include "families/parts.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "families/rope.h"
#include "families/settings.h"

namespace bitlens {

NormSpec rms_norm(const Config& config) {
  return {.width = config.size("hidden_size"),
          .epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6))};
}

NormSpec layer_norm(const Config& config, std::string_view epsilon_key, bool has_bias) {
  return {.width = config.size("hidden_size"),
          .epsilon = static_cast<float>(config.positive(epsilon_key, 1e-5)),
          .centre = true,
          .has_bias = has_bias};
}

bool is_first_of_two(std::string_view key, std::string_view value, std::string_view yes,
                     std::string_view no) {
  if (value != yes && value != no) {
    fail(R"(the setting "{}": expected "{}" or "{}", found "{}")", key, yes, no, value);
  }
  return value == yes;
}

void split_fused(const LinearSpec& fused, std::initializer_list<LinearSpec*> planes) {
  int64_t all_rows = 0;
  for (const LinearSpec* plane : planes) all_rows += plane->rows;
  int64_t first_row = 0;
  for (LinearSpec* plane : planes) {
    const int64_t rows = plane->rows;
    *plane = fused;
    plane->rows = rows;
    plane->fused_rows = all_rows;
    plane->first_row = first_row;
    first_row += rows;
  }
}

Config without_prediction_layers(const Config& config) {
  const int64_t extra = config.integer("gguf_prediction_layers", 0);
  const int64_t layers = config.size("num_hidden_layers");
  if (extra < 0 || extra >= layers)
    fail("{} of {} layers cannot be for multi-token prediction", extra, layers);
  return config.with("num_hidden_layers", static_cast<double>(layers - extra));
}

void skip_prediction_layers(const Config& config, ModelSpec& spec) {
  const int64_t extra =
      config.integer("gguf_prediction_layers", config.integer("num_nextn_predict_layers", 0));
  spec.ignored_prefixes.emplace_back("mtp.");
  for (int64_t layer = 0; layer < std::min<int64_t>(extra, kMostLayers); ++layer) {
    spec.ignored_prefixes.push_back(fmt::format("layers.{}.", spec.layer_count() + layer));
    spec.ignored_prefixes.push_back(fmt::format("blk.{}.", spec.layer_count() + layer));
  }
}

void require_sigmoid_gating(const Config& config) {
  require_settings(config, R"({"scoring_func": ["sigmoid"], "topk_method": ["noaux_tc"]})");
  constexpr int64_t kSigmoid = 2;
  if (const int64_t gating = config.integer("gguf_gating", kSigmoid); gating != kSigmoid)
    fail("expected the expert gating function {}, found {}", kSigmoid, gating);
}

ModuleName LayerParts::name(std::string_view transformers, std::string_view gguf) const {
  return {fmt::format("{}.{}.{}", list, index, transformers),
          fmt::format("blk.{}.{}", blocks_before + index, gguf)};
}

NormSpec LayerParts::norm(std::string_view transformers, std::string_view gguf,
                          int64_t width) const {
  NormSpec norm = norm_kind;
  norm.name = name(transformers, gguf);
  if (width > 0) norm.width = width;
  return norm;
}

bool LayerParts::is_listed_as(std::string_view key, std::string_view yes, std::string_view no,
                              bool fallback) const {
  if (!config.has(key)) return fallback;
  return is_first_of_two(key, config.text_of_layer(key, index), yes, no);
}

bool LayerParts::slides(bool fallback) const {
  return is_listed_as("layer_types", "sliding_attention", "full_attention", fallback) &&
         config.has("sliding_window");
}

Nonlinearity LayerParts::nonlinearity(std::string_view key) const {
  const std::string name = config.text(key, "silu");
  if (name == "silu" || name == "swish") return Nonlinearity::silu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast")
    return Nonlinearity::gelu_tanh;
  if (name == "gelu") return Nonlinearity::gelu_erf;
  if (name == "relu") return Nonlinearity::relu;
  if (name == "relu2") return Nonlinearity::relu_squared;
  fail("unknown activation function \"{}\"; expected silu, gelu, gelu_new, relu or relu2", name);
}

AttentionBlock LayerParts::attention(const LlamaVariant& variant) const {
  const int64_t heads = config.size("num_attention_heads");
  const int64_t kv_heads = config.size("num_key_value_heads", heads);
  const int64_t head_width = config.size("head_dim", width() / heads);
  if (std::cmp_greater(head_width, kWidestHead))
    fail("expected heads at most {} wide, found {}", kWidestHead, head_width);
  if (heads % kv_heads != 0) fail("{} heads cannot share {} key and value heads", heads, kv_heads);
  if (config.size("v_head_dim", head_width) != head_width)
    fail("values and keys of different widths are not supported");

  const auto within = [&](std::string_view own) {
    return fmt::format("{}.{}", variant.module, own);
  };
  AttentionBlock attention{.heads = heads,
                           .kv_heads = kv_heads,
                           .head_width = head_width,
                           .scale = static_cast<float>(1 / std::sqrt(head_width)),
                           .window = variant.slides ? config.size("sliding_window") : 0};
  attention.q = {name(within("q_proj"), "attn_q"), heads * head_width, width(), variant.qkv_bias};
  attention.k = {name(within("k_proj"), "attn_k"), kv_heads * head_width, width(),
                 variant.qkv_bias};
  attention.v = {name(within("v_proj"), "attn_v"), kv_heads * head_width, width(),
                 variant.qkv_bias};
  attention.o = {name(within("o_proj"), "attn_output"), width(), heads * head_width,
                 variant.output_bias};
  if (variant.head_norms) {
    attention.q_norm = norm(within("q_norm"), "attn_q_norm", head_width);
    attention.k_norm = norm(within("k_norm"), "attn_k_norm", head_width);
  }
  if (variant.has_rope) {
    const bool is_local =
        variant.has_local_rope ||
        (variant.slides && config.section("rope_parameters").has("sliding_attention"));
    attention.rope = describe_rope(config, head_width, is_local);
    attention.rope->pairing = variant.pairing;
  }
  return attention;
}

MlpBlock LayerParts::gated_mlp(std::string_view module, std::string_view gguf_suffix,
                               int64_t mlp_width, bool has_bias) const {
  const auto plane = [&](std::string_view role) {
    return name(fmt::format("{}.{}_proj", module, role),
                fmt::format("ffn_{}{}", role, gguf_suffix));
  };
  return {.nonlinearity = nonlinearity(),
          .gate = LinearSpec{plane("gate"), mlp_width, width(), has_bias},
          .up = LinearSpec{plane("up"), mlp_width, width(), has_bias},
          .down = LinearSpec{plane("down"), width(), mlp_width, has_bias}};
}

MlpBlock LayerParts::ungated_mlp(std::string_view up, std::string_view down, bool has_bias) const {
  const int64_t mlp_width = config.size("intermediate_size");
  return {.nonlinearity = nonlinearity(),
          .up = LinearSpec{name(up, "ffn_up"), mlp_width, width(), has_bias},
          .down = LinearSpec{name(down, "ffn_down"), width(), mlp_width, has_bias}};
}

ExpertsBlock LayerParts::experts(std::string_view router, std::string_view module,
                                 int64_t mlp_width) const {
  constexpr int64_t kMostInAllLayers = 1 << 17;
  const int64_t count =
      config.size(config.has("num_local_experts") ? "num_local_experts" : "num_experts");
  const int64_t active = config.size("num_experts_per_tok");
  if (active > count) fail("a token cannot use {} of {} experts", active, count);
  if (count * (index + 1) > kMostInAllLayers) {
    fail("expected at most {} experts in all layers, found {} in each", kMostInAllLayers, count);
  }
  ExpertsBlock mixture{.router = LinearSpec{name(router, "ffn_gate_inp"), count, width()}};
  mixture.routing.active = active;
  mixture.nonlinearity = nonlinearity();
  for (int64_t expert = 0; expert < count; ++expert) {
    const std::string number = fmt::format(".{}", expert);
    MlpBlock mlp = gated_mlp(std::string(module) + number, number, mlp_width);
    mixture.experts.push_back({std::move(mlp.gate), std::move(mlp.up), std::move(mlp.down)});
  }
  return mixture;
}

LayerSpec LayerParts::llama_layer(const LlamaVariant& variant) const {
  LayerSpec layer;
  layer.add(norm("input_layernorm", "attn_norm"), attention(variant));
  layer.add(norm("post_attention_layernorm", "ffn_norm"),
            gated_mlp("mlp", "", config.size("intermediate_size"), variant.mlp_bias));
  return layer;
}

ModelSpec stack_layers(const Config& config, const NormSpec& norm_kind,
                       const std::function<LayerSpec(LayerParts)>& describe_layer) {
  const int64_t layers = config.size("num_hidden_layers");
  if (std::cmp_greater(layers, kMostLayers))
    fail("expected at most {} layers, found {}", kMostLayers, layers);
  const int64_t vocabulary = config.size("vocab_size");

  ModelSpec spec{.trained_context = config.size("max_position_embeddings", 2048)};
  spec.embedding = {{"embed_tokens", "token_embd"}, vocabulary, norm_kind.width};
  for (int64_t layer = 0; layer < layers; ++layer) {
    spec.stack.layers.push_back(describe_layer({config.for_layer(layer), norm_kind, layer}));
  }
  spec.final_norm = norm_kind;
  spec.final_norm.name = {"norm", "output_norm"};
  if (!config.flag("tie_word_embeddings", false))
    spec.head = {{"lm_head", "output"}, vocabulary, norm_kind.width};
  spec.ignored_tensors = {"rotary_emb.inv_freq", "rope_freqs.weight", "rope_factors_short.weight",
                          "rope_factors_long.weight"};
  return spec;
}

}  // namespace bitlens
