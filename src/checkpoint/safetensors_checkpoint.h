#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// Opens a folder of config.json and safetensors, in any scheme. If the user named one file of
/// weights, `named_file` is that file: it is read alone unless it is one shard of several.
Checkpoint open_safetensors_checkpoint(const std::filesystem::path& folder,
                                       const std::filesystem::path& named_file);

}  // namespace bitlens
