#include "families/settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "forward/blocks/experts.h"

namespace bitlens {
namespace {

// Each key has the values with which it changes nothing. Keys that add or resize tensors need no
// row, since binding refuses those. Nor has one that released files carry to no effect, such as a
// Llama's `sliding_window`.
constexpr std::string_view kNeutralSettings = R"({
  "use_bidirectional_attention": [false, "vision"], "attention_chunk_size": [],
  "layer_types": ["full_attention", "attention"], "num_kv_shared_layers": [0],
  "order_of_interleaved_layers": ["local_attn_first"],

  "position_embedding_type": ["rope", "rotary"], "alibi": [false], "use_alibi": [false],
  "use_pos_enc": [true], "no_rope_layers": [1], "rope_interleave": [false],
  "rope_interleaved": [false], "rope_traditional": [false], "rope_ratio": [1], "rope_pct": [1],
  "rotary_pct": [1], "interpolate_factor": [1],

  "attn_logit_softcapping": [0], "final_logit_softcapping": [0], "logits_soft_cap": [0],
  "clip_qkv": [], "attention_multiplier": [], "query_pre_attn_scalar": [],
  "scale_attn_weights": [true], "scale_attn_by_inverse_layer_idx": [false],
  "attn_temperature_tuning": [false], "llama_4_scaling": [],

  "embedding_multiplier": [1], "scale_embedding": [false], "residual_multiplier": [1],
  "key_multiplier": [1], "lm_head_multiplier": [1], "logit_scale": [1], "logits_scaling": [1],

  "use_parallel_block": [false], "use_parallel_residual": [false], "parallel_attn": [false],
  "normalization_function": ["rmsnorm"], "output_gate_type": ["silu", "swish"],
  "swiglu_alpha": [1], "swiglu_limit": [0]})";

constexpr std::string_view kNeutralRouting = R"({
  "scoring_func": ["softmax"], "topk_method": ["greedy"], "norm_topk_prob": [true],
  "n_group": [0, 1], "routed_scaling_factor": [1], "router_logit_softcapping": [0]})";

// Among RoPE's settings, a key that is in neither of these is refused.
constexpr std::string_view kNeutralRope = R"({
  "llama_4_scaling_beta": [0], "extrapolation_factor": [1], "apply_yarn_scaling": [true]})";
constexpr std::string_view kIdleRopeKeys[] = {
    // A kind of scaling ignores those of the other kinds.
    "rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", "attention_factor",
    "original_max_position_embeddings", "beta_fast", "beta_slow", "mscale", "mscale_all_dim",
    "truncate", "low_freq_factor", "high_freq_factor", "short_factor", "long_factor",
    // For text, the axes of a multimodal RoPE coincide.
    "mrope_section", "mrope_interleaved", "interleaved",
    // Released files have these, and transformers ignores them.
    "attn_factor", "finetuned", "max_position_embeddings"};

/// Throws unless the setting is absent, is one of `allowed`, or is a list of them.
void require_one_of(const JsonField& setting, const Json& allowed) {
  const auto is_allowed = [&](const Json& value) {
    return std::find(allowed.begin(), allowed.end(), value) != allowed.end();
  };
  // A value that is no list is a range of one, and a null is an empty one. Each layer may ask, so
  // entries that belong to no layer are passed over.
  const auto first = setting.json().begin();
  const auto count = static_cast<ptrdiff_t>(std::min(setting.json().size(), kMostLayers));
  if (setting.is_object() || !std::all_of(first, std::next(first, count), is_allowed))
    setting.unsupported();
}

void require_neutral_if_unread(const Config& config, const Json& neutral) {
  for (const auto& row : neutral.items()) require_one_of(config.unread(row.key()), row.value());
}

void refuse_unread_rope_key(const Config& rope, const std::string& key) {
  static const Json neutral = parse_json(kNeutralRope);
  if (std::ranges::count(kIdleRopeKeys, key) == 0)
    require_one_of(rope.unread(key), neutral.value(key, Json::array()));
}

/// Some files have a key under both names, and `rope_parameters` may have a section for each kind
/// of layer.
void refuse_unread_rope(const Config& config) {
  const Config current = config.section("rope_parameters");
  const Config both = config.section("rope_scaling").over(current);
  for (const Config& rope : {both, current}) {
    for (const std::string& key : rope.keys()) {
      if ((key == "full_attention" || key == "sliding_attention") && current.has(key)) {
        const Config kind = rope.section(key);
        for (const std::string& own : kind.keys()) refuse_unread_rope_key(kind, own);
      } else {
        refuse_unread_rope_key(both, key);
      }
    }
  }
}

/// A family reads some settings once, for all its layers.
void refuse_unread_layer_settings(const Config& config) {
  const Config layers = config.section("per_layer_config");
  for (const std::string& number : layers.keys()) {
    const Config own = layers.section(number);
    for (const std::string& key : own.keys()) {
      const JsonField setting = own.unread(key);
      if (setting.present() && setting.json() != config.find(key).json())
        with_context("per_layer_config of layer " + number, [&] { setting.unsupported(); });
    }
  }
}

}  // namespace

void require_settings(const Config& config, std::string_view allowed) {
  const Json table = parse_json(allowed);
  for (const auto& row : table.items()) require_one_of(config.find(row.key()), row.value());
}

void refuse_unread_settings(const Config& config, const ModelSpec& spec) {
  require_neutral_if_unread(config, parse_json(kNeutralSettings));
  const auto has_experts = [](const LayerSpec& layer) {
    return layer.find<ExpertsBlock>() != nullptr;
  };
  if (std::ranges::any_of(spec.stack.layers, has_experts))
    require_neutral_if_unread(config, parse_json(kNeutralRouting));
  with_context("RoPE", [&] { refuse_unread_rope(config); });
  refuse_unread_layer_settings(config);
}

}  // namespace bitlens
