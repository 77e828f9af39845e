#include "quantize/gguf/gguf_settings.h"

#include "base/error.h"
#include "base/log.h"
#include "model/rotations.h"

namespace bitlens {
namespace {

class SettingsWriter {
 public:
  SettingsWriter(const ModelSpec& spec, GgufHeader& header)
      : spec_(spec), header_(header), architecture_(gguf_architecture(spec)) {}

  std::vector<Piece> write() && {
    header_.set_text("general.architecture", architecture_);
    write_sizes();
    write_attention();
    write_windows();
    write_rope();
    const LayerSpec* sparse =
        first_layer([](const LayerSpec& layer) { return layer.experts.has_value(); });
    if (sparse != nullptr) write_experts(*sparse);
    const LayerSpec* mamba =
        first_layer([](const LayerSpec& layer) { return layer.mamba.has_value(); });
    if (mamba != nullptr) write_mamba(*mamba->mamba);
    return std::move(tensors_);
  }

 private:
  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }
  void count(std::string_view name, int64_t value) { header_.set_count(key(name), value); }
  void number(std::string_view name, float value) { header_.set_number(key(name), value); }

  bool is(std::initializer_list<std::string_view> architectures) const {
    return std::ranges::count(architectures, architecture_) > 0;
  }

  template <class Test>
  const LayerSpec* first_layer(const Test& test) const {
    const auto found = std::ranges::find_if(spec_.layers, test);
    return found != spec_.layers.end() ? &*found : nullptr;
  }

  /// That of the first layer that slides or does not, as asked, or else of any.
  const AttentionSpec& attention(bool slides) const {
    const LayerSpec* layer = first_layer([&](const LayerSpec& other) {
      return other.attention && (other.attention->window > 0) == slides;
    });
    if (layer == nullptr)
      layer = first_layer([](const LayerSpec& other) { return other.attention.has_value(); });
    if (layer == nullptr) fail("GGUF cannot describe a model with no attention");
    return *layer->attention;
  }

  /// One number if the layers agree, and otherwise a list.
  template <class Size>
  void count_per_layer(std::string_view name, const Size& size_in) {
    std::vector<int32_t> sizes;
    for (const LayerSpec& layer : spec_.layers)
      sizes.push_back(static_cast<int32_t>(size_in(layer)));
    if (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) return count(name, sizes[0]);
    header_.set_integers(key(name), sizes);
  }

  void write_sizes() {
    count("block_count", std::ssize(spec_.layers));
    count("context_length", spec_.trained_context);
    count("embedding_length", spec_.width());
    count("vocab_size", spec_.vocabulary());
    // Beside experts, an MLP is a shared expert, except in Gemma 4.
    const auto is_dense = [&](const LayerSpec& layer) { return !layer.experts || is({"gemma4"}); };
    const LayerSpec* dense = first_layer(is_dense);
    count_per_layer("feed_forward_length", [&](const LayerSpec& layer) {
      if (is_dense(layer)) return layer.mlp->up.rows;
      return (dense != nullptr ? *dense->mlp : layer.experts->experts[0]).up.rows;
    });
    const NormSpec& norm = spec_.final_norm;
    number(norm.centre ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
           norm.epsilon);
    if (is({"cohere2", "cohere2moe"})) number("logit_scale", spec_.logit_scale);
    if (spec_.logit_cap > 0 || is({"gemma2"})) number("final_logit_softcapping", spec_.logit_cap);
    if (is({"gptneox"}))
      header_.set_flag(key("use_parallel_residual"), spec_.layers[0].is_parallel);
    if (!is({"gemma4"})) return;
    count("embedding_length_per_layer_input",
          spec_.layer_inputs ? spec_.layer_inputs->norm.width : 0);
    count("attention.shared_kv_layers", std::ssize(spec_.layers) - 1 - spec_.last_stateful_layer());
  }

  void write_attention() {
    const AttentionSpec& full = attention(false);
    count("attention.head_count", full.heads);
    count_per_layer("attention.head_count_kv", [](const LayerSpec& layer) {
      return layer.attention ? layer.attention->kv_heads : 0;
    });
    count("attention.key_length", full.head_width);
    count("attention.value_length", full.head_width);
    if (is({"gemma2"})) number("attn_logit_softcapping", full.cap);
    if (!is({"gemma4"})) return;
    for (const char* name :
         {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"})
      count(name, attention(true).head_width);
  }

  void write_windows() {
    const int64_t window = attention(true).window;
    if (window > 0 || is({"phi3"})) count("attention.sliding_window", window);
    if (window > 0 && window < spec_.trained_context && is({"llama", "phi3", "starcoder2"}))
      log(LogLevel::warning,
          "llama.cpp ignores this family's window, so it will differ beyond {} tokens", window);
    std::vector<uint8_t> slides;
    for (const LayerSpec& layer : spec_.layers)
      slides.push_back(layer.attention && layer.attention->window > 0 ? 1 : 0);
    if (is({"gemma4", "cohere2moe"}))
      header_.set_flags(key("attention.sliding_window_pattern"), slides);
    if (is({"gemma3", "cohere2"}) && window > 0)
      count("attention.sliding_window_pattern", std::ranges::find(slides, 0) - slides.begin() + 1);
  }

  void write_rope() {
    const RopeSpec* local = pointer_to(attention(true).rope);
    const RopeSpec* rope = attention(false).rope ? &*attention(false).rope : local;
    if (rope == nullptr) return;
    count("rope.dimension_count", 2 * std::ssize(rope->frequencies));
    number("rope.freq_base", rope->base);
    if (is({"gemma3", "gemma4"})) number("rope.freq_base_swa", local->base);
    if (rope->scaling == "linear" || rope->scaling == "yarn") {
      header_.set_text(key("rope.scaling.type"), rope->scaling);
      number("rope.scaling.factor", rope->factor);
    }
    if (rope->scaling == "yarn" || rope->scaling == "longrope")
      count("rope.scaling.original_context_length", rope->original_context);
    if (rope->scaling == "longrope" && is({"phi3"})) {
      number("rope.scaling.attn_factor", rope->magnitude);
      add_divisors("rope_factors_short.weight", rope->base, rope->frequencies);
      add_divisors("rope_factors_long.weight", rope->base, rope->long_frequencies);
    }
    if ((rope->scaling == "llama3" && is({"llama"})) || is({"gemma4"}))
      add_divisors("rope_freqs.weight", rope->base, rope->frequencies);
  }

  void add_divisors(const char* name, float base, const std::vector<float>& frequencies) {
    constexpr float kNoTurning = 1e30F;
    std::vector<float> divisors = rope_frequencies(base, std::ssize(frequencies));
    for (size_t pair = 0; pair < divisors.size(); ++pair)
      divisors[pair] = frequencies[pair] > 0 ? divisors[pair] / frequencies[pair] : kNoTurning;
    tensors_.push_back(Piece::floats(name, {std::ssize(divisors)}, divisors));
  }

  void write_experts(const LayerSpec& layer) {
    const ExpertsSpec& mixture = *layer.experts;
    const int64_t width = mixture.experts[0].up.rows;
    count("expert_count", std::ssize(mixture.experts));
    count("expert_used_count", mixture.active);
    if (!is({"llama", "jamba"})) count("expert_feed_forward_length", width);
    if (is({"qwen3moe"}) &&
        first_layer([](const LayerSpec& other) { return !other.experts; }) != nullptr)
      fail("llama.cpp cannot load a Qwen3-MoE model that has dense layers");
    if (!is({"cohere2moe"})) return;
    count("leading_dense_block_count", &layer - spec_.layers.data());
    count("expert_gating_func", mixture.gating == Gating::softmax ? 1 : 2);
    header_.set_flag(key("expert_weights_norm"), mixture.renormalizes);
    if (!layer.mlp) return;
    count("expert_shared_count", layer.mlp->up.rows / width);
    count("expert_shared_feed_forward_length", layer.mlp->up.rows);
  }

  void write_mamba(const MambaSpec& mamba) {
    count("ssm.conv_kernel", mamba.convolution.depth);
    count("ssm.inner_size", mamba.x.rows);
    count("ssm.state_size", mamba.b.rows);
    count("ssm.time_step_rank", mamba.step_down.rows);
  }

  const ModelSpec& spec_;
  GgufHeader& header_;
  std::string architecture_;
  std::vector<Piece> tensors_;
};

}  // namespace

std::string gguf_architecture(const ModelSpec& spec) {
  // Only text is written, for which a vision model's decoder is its plain relative.
  const std::map<std::string, std::string> others = {
      {"cohere2_moe", "cohere2moe"}, {"gpt_neox", "gptneox"}, {"helium", "llama"},
      {"internlm3", "llama"},        {"mistral", "llama"},    {"mixtral", "llama"},
      {"qwen3_moe", "qwen3moe"},     {"qwen3_vl", "qwen3"},   {"qwen3_vl_moe", "qwen3moe"}};
  return others.contains(spec.family) ? others.at(spec.family) : spec.family;
}

std::vector<Piece> describe_in_gguf(const ModelSpec& spec, GgufHeader& header) {
  return SettingsWriter(spec, header).write();
}

}  // namespace bitlens
