#pragma once

#include <span>
#include <string_view>

#include "checkpoint/checkpoint.h"
#include "model/spec.h"

namespace bitlens {

struct Family {
  std::string_view name;  ///< transformers' `model_type`.
  ModelSpec (*describe)(const Config& config);
};

/// Every family. A multimodal model counts as the family of its text decoder.
std::span<const Family> families();

/// The spec of a checkpoint's model. Throws for an unknown family, or a setting that it cannot
/// obey.
ModelSpec describe_model(const Checkpoint& checkpoint);

ModelSpec describe_cohere2(const Config& given);
ModelSpec describe_cohere2_moe(const Config& given);
ModelSpec describe_gemma(const Config& config);
ModelSpec describe_gemma2(const Config& given);
ModelSpec describe_gemma3(const Config& given);
ModelSpec describe_gemma4(const Config& given);
ModelSpec describe_gpt2(const Config& given);
ModelSpec describe_gpt_neox(const Config& given);
ModelSpec describe_helium(const Config& given);
ModelSpec describe_internlm3(const Config& given);
ModelSpec describe_jamba(const Config& given);
ModelSpec describe_llama(const Config& config);
ModelSpec describe_mistral(const Config& given);
ModelSpec describe_mixtral(const Config& given);
ModelSpec describe_phi3(const Config& given);
ModelSpec describe_qwen2(const Config& given);
ModelSpec describe_qwen3(const Config& given);
ModelSpec describe_qwen3_moe(const Config& given);
ModelSpec describe_qwen3_vl(const Config& config);
ModelSpec describe_qwen3_vl_moe(const Config& config);
ModelSpec describe_starcoder2(const Config& given);

}  // namespace bitlens
