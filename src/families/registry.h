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

/// Every family, each defined in the file of its name.
std::span<const Family> families();

/// The spec of a checkpoint's model. Throws for an unknown family, or a setting that it cannot
/// obey.
ModelSpec describe_model(const Checkpoint& checkpoint);

ModelSpec describe_gpt2(const Config& config);
ModelSpec describe_llama(const Config& config);
ModelSpec describe_qwen2(const Config& config);
ModelSpec describe_qwen3(const Config& config);

}  // namespace bitlens
