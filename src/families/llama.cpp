// Llama 1 to 3, and the many models that share their architecture.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {
namespace {

ModelSpec describe_llama(const Config& given) {
  // A multimodal model's `text_config`, such as LLaVA's, leaves out whatever equals these.
  const Config config = !given.has("text_config") ? given : given.with_defaults(R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
    "num_attention_heads": 32})");
  const bool attention_bias = config.flag("attention_bias", false);
  return stack_layers(config, rms_norm(config), [&](const LayerParts& parts) {
    return parts.llama_layer({.qkv_bias = attention_bias,
                              .output_bias = attention_bias,
                              .mlp_bias = config.flag("mlp_bias", false),
                              .slides = parts.slides(false)});
  });
}

std::vector<RopeDivisors> llama3_divisors(const ModelOutline& model) {
  if (model.rope.scaling != "llama3") return {};
  return {{"rope_freqs.weight", model.rope.frequencies}};
}

}  // namespace

Family llama_family() {
  Family family{"llama", describe_llama};
  family.wrappers = {.prefixes = {"text_model."}, .encoders = {"connector"}};  // SmolVLM's
  family.gguf.permutes_qk = true;
  family.gguf.restate = [](GgufContents& file) {
    // Ollama's count of rotated channels is the width over the heads, whatever a head's own width.
    if (file.keys.contains("attention.head_dim")) file.keys.erase("rope.dimension_count");
    file.rename_key("attention.head_dim", "attention.key_length");
  };
  family.gguf.defaults = R"({"rope_theta": 10000})";
  family.gguf.rope_divisors = llama3_divisors;
  family.gguf.window_is_ignored = true;
  family.gguf.keys = {
      {.name = "expert_feed_forward_length", .value = never_written},
  };
  return family;
}

}  // namespace bitlens
