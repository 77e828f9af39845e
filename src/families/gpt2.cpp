// GPT-2: learned positions, LayerNorm, biases everywhere, fused q, k and v, and an ungated MLP.

#include <cmath>

#include "base/error.h"
#include "families/parts.h"
#include "families/registry.h"

namespace bitlens {

ModelSpec describe_gpt2(const Config& config) {
  // GPT-2's config has names of its own, which the common ones may stand for.
  const auto key = [&](const char* own, const char* common) {
    return config.has(common) ? common : own;
  };
  const int64_t width = config.size(key("n_embd", "hidden_size"));
  const int64_t heads = config.size(key("n_head", "num_attention_heads"));
  const int64_t layers = layer_count(config, key("n_layer", "num_hidden_layers"));
  const int64_t mlp_width = config.size(key("n_inner", "intermediate_size"), 4 * width);
  const int64_t context = config.size(key("n_positions", "max_position_embeddings"), 1024);
  const int64_t vocabulary = config.size("vocab_size");
  const auto epsilon = static_cast<float>(config.positive("layer_norm_epsilon", 1e-5));
  if (width % heads != 0) fail("a width of {} does not divide into {} heads", width, heads);
  const int64_t head_width = width / heads;

  const auto norm = [&](const ModuleName& name) {
    return NormSpec{
        .name = name, .width = width, .epsilon = epsilon, .centre = true, .has_bias = true};
  };
  const auto conv1d = [](const ModuleName& name, int64_t rows, int64_t columns) {
    return LinearSpec{
        .name = name, .rows = rows, .columns = columns, .has_bias = true, .is_conv1d = true};
  };

  ModelSpec spec{.trained_context = context,
                 .embedding = LinearSpec{{"wte", "token_embd"}, vocabulary, width},
                 .positions = LinearSpec{{"wpe", "position_embd"}, context, width},
                 .final_norm = norm({"ln_f", "output_norm"}),
                 .ignored_tensors = {".attn.bias", ".attn.masked_bias"}};  // Stored causal masks.
  if (!config.flag("tie_word_embeddings", true))
    spec.head = {{"lm_head", "output"}, vocabulary, width};

  for (int64_t layer = 0; layer < layers; ++layer) {
    const LayerNames name("h", layer);
    double scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(head_width) : 1;
    if (config.flag("scale_attn_by_inverse_layer_idx", false))
      scale /= static_cast<double>(layer + 1);

    AttentionSpec attention{.heads = heads,
                            .kv_heads = heads,
                            .head_width = head_width,
                            .scale = static_cast<float>(scale),
                            .o = conv1d(name("attn.c_proj", "attn_output"), width, width)};
    attention.q.rows = attention.k.rows = attention.v.rows = width;
    split_fused(conv1d(name("attn.c_attn", "attn_qkv"), 3 * width, width),
                {&attention.q, &attention.k, &attention.v});

    const MlpSpec mlp{
        .nonlinearity = nonlinearity_named(config.text("activation_function", "gelu_new")),
        .up = conv1d(name("mlp.c_fc", "ffn_up"), mlp_width, width),
        .down = conv1d(name("mlp.c_proj", "ffn_down"), width, mlp_width)};
    spec.layers.push_back({.attention_norm = norm(name("ln_1", "attn_norm")),
                           .attention = attention,
                           .mlp_norm = norm(name("ln_2", "ffn_norm")),
                           .mlp = mlp});
  }
  return spec;
}

}  // namespace bitlens
