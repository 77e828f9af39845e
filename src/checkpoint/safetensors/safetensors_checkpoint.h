#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/containers/safetensors_file.h"

namespace bitlens {

/// A name less "model.", "transformer." and the like at its start.
std::string_view without_wrappers(std::string_view name);

/// A tensor that belongs to no scheme.
StoredTensor plain_tensor(const std::string& name, const RawTensor& raw);

/// Opens a folder of config.json and safetensors, in any scheme. If the user named one file of
/// weights, `named_file` is that file: it is read alone unless it is one shard of several.
Checkpoint open_safetensors_checkpoint(const std::filesystem::path& folder,
                                       const std::filesystem::path& named_file);

}  // namespace bitlens
