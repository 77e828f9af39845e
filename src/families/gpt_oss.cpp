// gpt-oss: attention sinks, a window on every other layer, and experts with biases and a clamped
// gate.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/dense.h"
#include "families/family.h"
#include "families/parts.h"
#include "families/rope.h"
#include "families/settings.h"

namespace bitlens {
namespace {

LayerSpec gpt_oss_layer(const LayerParts& parts) {
  const Config& config = parts.config;
  const bool has_bias = config.flag("attention_bias", true);
  AttentionBlock attention = parts.attention({.qkv_bias = has_bias,
                                              .output_bias = has_bias,
                                              .slides = parts.slides(parts.index % 2 == 0)});
  attention.sinks = ArraySpec{parts.name("self_attn.sinks", "attn_sinks"), attention.heads};

  ExpertsBlock mixture =
      parts.experts("mlp.router", "mlp.experts", config.size("intermediate_size"));
  mixture.nonlinearity = Nonlinearity::clamped_silu;
  mixture.routing.renormalizes = mixture.router.has_bias = true;
  for (ExpertSpec& expert : mixture.experts)
    expert.gate->has_bias = expert.up.has_bias = expert.down.has_bias = true;

  LayerSpec layer;
  layer.add(parts.norm("input_layernorm", "attn_norm"), std::move(attention));
  layer.add(parts.norm("post_attention_layernorm", "post_attention_norm"), std::move(mixture));
  return layer;
}

ModelSpec describe_gpt_oss(const Config& given) {
  constexpr std::string_view kYarn = R"({
    "rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096})";
  const Config config = with_default_rope(given, kYarn).with_defaults(R"({
    "head_dim": 64, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 150000,
    "sliding_window": 128, "num_experts_per_tok": 4})");
  require_settings(config, R"({"swiglu_alpha": [1.702], "swiglu_limit": [7]})");
  return stack_layers(config, rms_norm(config), gpt_oss_layer);
}

/// One expert's part of a stack, with a row for each output. Unquantized, it is `[in, out]`.
StoredMatrixPtr outputs_of_expert(const StoredTensor& stack, int64_t expert) {
  const int64_t rows = stack.matrix->rows() / stack.shape[0];
  if (stack.matrix->is_quantized()) return slice_rows(stack.matrix, expert * rows, rows);
  return transpose_dense(*stack.matrix, expert * rows, rows);
}

/// Row `first` and every `step`th after it.
StoredMatrixPtr alternate_rows(const StoredMatrixPtr& matrix, int64_t first, int64_t step) {
  std::vector<int64_t> rows;
  for (int64_t row = first; row < matrix->rows(); row += step) rows.push_back(row);
  return select_rows(matrix, std::move(rows));
}

/// Cuts transformers' stacks into each expert's tensors. The outputs of gate and up alternate.
void separate_gpt_oss_experts(Checkpoint& checkpoint) {
  constexpr std::string_view kExperts = "mlp.experts.";
  StoredTensors separate;
  for (const auto& [name, stack] : checkpoint.tensors) {
    const size_t start = name.find(kExperts);
    const std::string own = start == name.npos ? "" : name.substr(start + kExperts.size());
    const bool is_bias = own == "gate_up_proj_bias" || own == "down_proj_bias";
    if (!is_bias && own != "gate_up_proj" && own != "down_proj") {
      separate.emplace(name, stack);
      continue;
    }
    if (!stack.matrix) fail("tensor {}: {}", stack.name, stack.problem);
    if (stack.shape.size() != (is_bias ? 2 : 3))
      fail("tensor {}: {} is no stack of experts", stack.name, shape_text(stack.shape));
    const std::vector<std::string_view> roles = own.starts_with("down")
                                                    ? std::vector<std::string_view>{"down"}
                                                    : std::vector<std::string_view>{"gate", "up"};
    for (int64_t expert = 0; expert < stack.shape[0]; ++expert) {
      const StoredMatrixPtr outputs = outputs_of_expert(stack, expert);
      for (int64_t role = 0; role < std::ssize(roles); ++role) {
        separate[fmt::format("{}{}{}.{}_proj.{}", name.substr(0, start), kExperts, expert,
                             roles[role], is_bias ? "bias" : "weight")] =
            stack.with_matrix(alternate_rows(outputs, role, std::ssize(roles)));
      }
      check_tensor_count(separate.size());
    }
  }
  checkpoint.tensors = std::move(separate);
}

/// Ollama has its own names, implies YaRN, and at first kept gate and up alternating in one stack.
void restate_gpt_oss(GgufContents& file) {
  if (file.architecture != "gptoss") return;
  if (file.keys.value("rope.scaling.factor", Json(0)) != 0)
    file.keys.emplace("rope.scaling.type", "yarn");
  file.rename_tensors("attn_out", "attn_output");
  file.rename_tensors("ffn_norm", "post_attention_norm");
  for (const auto& [name, stack] : StoredTensors(file.tensors)) {
    const size_t start = name.find("ffn_gate_up_exps.");
    if (start == name.npos) continue;
    const bool is_bias = name.ends_with(".bias");
    if (stack.shape.size() != (is_bias ? 2 : 3) || stack.shape[1] % 2 != 0 ||
        (is_bias && stack.matrix->is_quantized()))
      fail("tensor {}: {} is no stack of gates and ups", stack.name, shape_text(stack.shape));
    for (int64_t expert = 0; expert < stack.shape[0]; ++expert) {
      const StoredMatrixPtr outputs =
          is_bias ? transpose_dense(*stack.matrix, expert, 1)
                  : slice_rows(stack.matrix, expert * stack.shape[1], stack.shape[1]);
      for (const int role : {0, 1}) {
        file.tensors[fmt::format("{}ffn_{}.{}.{}", name.substr(0, start), role == 0 ? "gate" : "up",
                                 expert, is_bias ? "bias" : "weight")] =
            stack.with_matrix(alternate_rows(outputs, role, 2));
      }
      check_tensor_count(file.tensors.size());
    }
    file.tensors.erase(name);
  }
}

/// Older files do not say that YaRN's ramp is not rounded, though the model is the same.
void complete_gpt_oss_config(Json& config, const StoredTensors& /*tensors*/) {
  config["rope_parameters"].emplace("truncate", false);
  if (config.contains("moe_intermediate_size"))
    config["intermediate_size"] = config["moe_intermediate_size"];
}

}  // namespace

Family gpt_oss_family() {
  Family family{"gpt_oss", describe_gpt_oss, false};
  family.safetensors.after_reading = separate_gpt_oss_experts;
  family.gguf.architecture = "gpt-oss";
  family.gguf.other_architectures = {"gptoss"};
  family.gguf.restate = restate_gpt_oss;
  family.gguf.complete_config = complete_gpt_oss_config;
  return family;
}

}  // namespace bitlens
