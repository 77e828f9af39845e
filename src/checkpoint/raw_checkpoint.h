#pragma once

#include <nlohmann/json.hpp>

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// What a checkpoint's files hold, before anything is done that depends on the model's family.
struct RawCheckpoint {
  std::string path;         ///< For messages.
  std::string format;       ///< The container or scheme, such as "GGUF" or "MLX".
  std::string not_a_model;  ///< Why it is only a set of tensors. Empty for a language model.
  Checkpoint::Naming naming = Checkpoint::Naming::transformers;
  Json metadata = Json::object();  ///< GGUF's keys, or config.json.
  StoredTensors tensors;           ///< By their whole names.
};

/// Reads the headers of the checkpoint at `path`. No weights are read.
RawCheckpoint read_checkpoint(const std::filesystem::path& path);

}  // namespace bitlens
