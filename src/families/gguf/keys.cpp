#include "families/gguf/keys.h"

#include <algorithm>

namespace bitlens {
namespace {

/// An MLP beside experts is a shared expert, so such a layer repeats the width of a dense layer,
/// or that of an expert if there is none.
GgufValue dense_mlp_widths(const ModelOutline& model) {
  const auto is_dense = [](const LayerOutline& layer) { return layer.experts == nullptr; };
  const auto dense = std::ranges::find_if(model.layers, is_dense);
  return count_per_layer(model.sizes([&](const LayerOutline& layer) {
    if (is_dense(layer)) return layer.mlp->up.rows;
    return (dense != model.layers.end() ? dense->mlp->up : layer.experts->experts[0].up).rows;
  }));
}

GgufValue kv_head_counts(const ModelOutline& model) {
  return count_per_layer(model.sizes([](const LayerOutline& layer) {
    return layer.attention != nullptr ? layer.attention->kv_heads : 0;
  }));
}

bool is_scaled_by_factor(const RopeSpec& rope) {
  return rope.scaling == "linear" || rope.scaling == "yarn";
}

/// How many pairs turn by each axis of a multimodal RoPE. llama.cpp has room for a fourth.
GgufValue rope_sections(const ModelOutline& model) {
  std::vector<int32_t> sections(4);
  for (const RopeAxis axis : model.rope.axes) ++sections[static_cast<size_t>(axis)];
  return written_if(!model.rope.axes.empty(), sections);
}

constexpr GgufKey kCommonKeys[] = {
    {"block_count", "/num_hidden_layers",
     [](const ModelOutline& model) -> GgufValue { return std::ssize(model.layers); }},
    {"context_length", "/max_position_embeddings",
     [](const ModelOutline& model) -> GgufValue { return model.spec.trained_context; }},
    {"embedding_length", "/hidden_size",
     [](const ModelOutline& model) -> GgufValue { return model.spec.width(); }},
    {"vocab_size", "/vocab_size",
     [](const ModelOutline& model) -> GgufValue { return model.spec.vocabulary(); }},
    {"feed_forward_length", "/intermediate_size", dense_mlp_widths},
    {"final_logit_softcapping", "/final_logit_softcapping",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(model.spec.logit_cap > 0, model.spec.logit_cap);
     }},
    {"attention.layer_norm_rms_epsilon", "/rms_norm_eps",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(!model.spec.final_norm.centre, model.spec.final_norm.epsilon);
     }},
    {"attention.layer_norm_epsilon", "/layer_norm_eps",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(model.spec.final_norm.centre, model.spec.final_norm.epsilon);
     }},

    {"attention.head_count", "/num_attention_heads",
     [](const ModelOutline& model) -> GgufValue { return model.full->heads; }},
    {"attention.head_count_kv", "/num_key_value_heads", kv_head_counts},
    {"attention.key_length", "/head_dim",
     [](const ModelOutline& model) -> GgufValue { return model.full->head_width; }},
    {"attention.value_length", "/v_head_dim",
     [](const ModelOutline& model) -> GgufValue { return model.full->head_width; }},
    {"attention.sliding_window", "/sliding_window",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(model.sliding->window > 0, model.sliding->window);
     }},
    {"attention.sliding_window_pattern", "/sliding_window_pattern"},

    {"rope.dimension_count", "/rotary_dim",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(model.has_rope(), 2 * std::ssize(model.rope.frequencies));
     }},
    {"rope.freq_base", "/rope_parameters/rope_theta",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(model.has_rope(), model.rope.base);
     }},
    {"rope.dimension_sections", "/rope_parameters/mrope_section", rope_sections},
    {"rope.scale_linear", "/rope_parameters/factor"},
    {"rope.scaling.type", "/rope_parameters/rope_type",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(is_scaled_by_factor(model.rope), model.rope.scaling);
     }},
    {"rope.scaling.factor", "/rope_parameters/factor",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(is_scaled_by_factor(model.rope), model.rope.factor);
     }},
    {"rope.scaling.original_context_length", "/rope_parameters/original_max_position_embeddings",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(model.rope.scaling == "yarn" || model.rope.scaling == "longrope",
                         model.rope.original_context);
     }},
    {"rope.scaling.attn_factor", "/rope_parameters/attention_factor"},
    {"rope.scaling.yarn_attn_factor", "/rope_parameters/attention_factor"},
    {"rope.scaling.yarn_beta_fast", "/rope_parameters/beta_fast"},
    {"rope.scaling.yarn_beta_slow", "/rope_parameters/beta_slow"},
    {"rope.scaling.yarn_truncate", "/rope_parameters/truncate"},

    {"expert_count", "/num_experts",
     [](const ModelOutline& model) -> GgufValue {
       return model.has_experts() ? std::ssize(model.sparse.experts->experts) : GgufValue();
     }},
    {"expert_used_count", "/num_experts_per_tok",
     [](const ModelOutline& model) -> GgufValue {
       return model.has_experts() ? model.sparse.experts->routing.active : GgufValue();
     }},
    {"expert_feed_forward_length", "/moe_intermediate_size",
     [](const ModelOutline& model) -> GgufValue {
       return written_if(model.has_experts(), model.expert_width);
     }},
    {"expert_weights_norm", "/norm_topk_prob"},
    {"pooling_type", "/gguf_pooling"},

    // These change nothing in a pass over text, or repeat the shapes of tensors.
    {"rope.scaling.finetuned"},
    {"leading_dense_block_count"},
    {"expert_shared_feed_forward_length"},

    // Ollama's spellings, and its keys that matter only for pictures.
    {"rope.scaling.beta_fast", "/rope_parameters/beta_fast"},
    {"rope.scaling.beta_slow", "/rope_parameters/beta_slow"},
    {"norm_top_k_prob", "/norm_topk_prob"},
    {"mrope_sections"},
    {"rope.mrope_section"},
    {"rope.mrope_interleaved"},
    {"image_token_id"},
    {"image_token_index"},
    {"vision_start_token_id"},
    {"vision_end_token_id"},
    {"spatial_merge_size"},
};

}  // namespace

std::vector<GgufKey> gguf_keys(const GgufTraits& traits) {
  std::vector<GgufKey> keys(std::begin(kCommonKeys), std::end(kCommonKeys));
  for (const GgufKey& own : traits.keys) {
    const auto common = std::ranges::find(keys, own.name, &GgufKey::name);
    if (common == keys.end()) {
      keys.push_back(own);
      continue;
    }
    if (!own.setting.empty()) common->setting = own.setting;
    if (own.value != nullptr) common->value = own.value;
  }
  return keys;
}

}  // namespace bitlens
