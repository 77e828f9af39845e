#include "families/parts.h"

#include <cmath>

#include "base/error.h"
#include "families/rope.h"

namespace bitlens {
namespace {

AttentionSpec llama_attention(const Config& config, const LlamaVariant& variant,
                              const LayerNames& name, float epsilon) {
  const int64_t width = config.size("hidden_size");
  const int64_t heads = config.size("num_attention_heads");
  const int64_t kv_heads = config.size("num_key_value_heads", heads);
  const int64_t head_width =
      config.size("head_dim", variant.default_head_width.value_or(width / heads));
  if (heads % kv_heads != 0) fail("{} heads cannot share {} key and value heads", heads, kv_heads);
  if (config.size("v_head_dim", head_width) != head_width) {
    fail("values and keys of different widths are not supported");
  }
  AttentionSpec attention{.heads = heads,
                          .kv_heads = kv_heads,
                          .head_width = head_width,
                          .scale = static_cast<float>(1 / std::sqrt(head_width)),
                          .q = LinearSpec{name("self_attn.q_proj", "attn_q"), heads * head_width,
                                          width, variant.qkv_bias},
                          .k = LinearSpec{name("self_attn.k_proj", "attn_k"), kv_heads * head_width,
                                          width, variant.qkv_bias},
                          .v = LinearSpec{name("self_attn.v_proj", "attn_v"), kv_heads * head_width,
                                          width, variant.qkv_bias},
                          .o = LinearSpec{name("self_attn.o_proj", "attn_output"), width,
                                          heads * head_width, variant.output_bias},
                          .rope = 0};
  if (variant.head_norms) {
    attention.q_norm = {name("self_attn.q_norm", "attn_q_norm"), head_width, epsilon};
    attention.k_norm = {name("self_attn.k_norm", "attn_k_norm"), head_width, epsilon};
  }
  return attention;
}

MlpSpec llama_mlp(const Config& config, bool has_bias, const LayerNames& name) {
  const int64_t width = config.size("hidden_size");
  const int64_t mlp_width = config.size("intermediate_size");
  return {.nonlinearity = nonlinearity_named(config.text("hidden_act", "silu")),
          .gate = LinearSpec{name("mlp.gate_proj", "ffn_gate"), mlp_width, width, has_bias},
          .up = LinearSpec{name("mlp.up_proj", "ffn_up"), mlp_width, width, has_bias},
          .down = LinearSpec{name("mlp.down_proj", "ffn_down"), width, mlp_width, has_bias}};
}

void check_attention_is_full(const Config& config, int64_t layers) {
  bool slides = config.flag("use_sliding_window", false) && config.has("sliding_window") &&
                config.integer("max_window_layers", 28) < layers;
  if (config.has("layer_types")) {
    slides = false;
    for (const std::string& type : config.texts("layer_types")) slides |= type != "full_attention";
  }
  if (slides) fail("sliding-window attention is not supported");
}

}  // namespace

LayerNames::LayerNames(std::string_view list, int64_t layer)
    : prefix_{fmt::format("{}.{}.", list, layer), fmt::format("blk.{}.", layer)} {}

ModuleName LayerNames::operator()(std::string_view transformers, std::string_view gguf) const {
  return {prefix_.transformers + std::string(transformers), prefix_.gguf + std::string(gguf)};
}

int64_t layer_count(const Config& config, std::string_view key) {
  constexpr int64_t kMaxLayers = 4096;
  const int64_t layers = config.size(key);
  if (layers > kMaxLayers) fail("expected at most {} layers, found {}", kMaxLayers, layers);
  return layers;
}

Nonlinearity nonlinearity_named(std::string_view name) {
  if (name == "silu" || name == "swish") return Nonlinearity::silu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return Nonlinearity::gelu_tanh;
  }
  if (name == "gelu") return Nonlinearity::gelu_erf;
  if (name == "relu") return Nonlinearity::relu;
  fail("unknown activation function \"{}\"; expected silu, gelu, gelu_new or relu", name);
}

void split_fused(const LinearSpec& fused, std::initializer_list<LinearSpec*> planes) {
  int64_t first_row = 0;
  for (LinearSpec* plane : planes) {
    const int64_t rows = plane->rows;
    *plane = fused;
    plane->rows = rows;
    plane->fused_rows = fused.rows;
    plane->first_row = first_row;
    first_row += rows;
  }
}

ModelSpec llama_like(const Config& config, const LlamaVariant& variant) {
  const int64_t width = config.size("hidden_size");
  const int64_t vocabulary = config.size("vocab_size");
  const int64_t layers = layer_count(config, "num_hidden_layers");
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  check_attention_is_full(config, layers);

  ModelSpec spec{.trained_context = config.size("max_position_embeddings", variant.default_context),
                 .embedding = LinearSpec{{"embed_tokens", "token_embd"}, vocabulary, width},
                 .final_norm = NormSpec{{"norm", "output_norm"}, width, epsilon},
                 .ignored_tensors = {"rotary_emb.inv_freq", "rope_freqs.weight"}};
  if (!config.flag("tie_word_embeddings", false))
    spec.head = {{"lm_head", "output"}, vocabulary, width};
  for (int64_t layer = 0; layer < layers; ++layer) {
    const LayerNames name("layers", layer);
    spec.layers.push_back(
        {.attention_norm = NormSpec{name("input_layernorm", "attn_norm"), width, epsilon},
         .attention = llama_attention(config, variant, name, epsilon),
         .mlp_norm = NormSpec{name("post_attention_layernorm", "ffn_norm"), width, epsilon},
         .mlp = llama_mlp(config, variant.mlp_bias, name)});
  }
  spec.ropes = {describe_rope(config, spec.layers[0].attention.head_width, spec.trained_context)};
  return spec;
}

}  // namespace bitlens
