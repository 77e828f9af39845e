#pragma once

#include "checkpoint/containers/safetensors_file.h"
#include "checkpoint/raw_checkpoint.h"

namespace bitlens {

/// config.json with `text_config` lifted to the top level, where its settings win.
Config flatten_config(Json config);

/// A tensor that belongs to no scheme.
StoredTensor plain_tensor(const std::string& name, const RawTensor& raw);

/// Reads a folder of config.json and safetensors, in any scheme. If the user named one file of
/// weights, `named_file` is that file: it is read alone unless it is one shard of several.
RawCheckpoint read_safetensors_checkpoint(const std::filesystem::path& folder,
                                          const std::filesystem::path& named_file);

}  // namespace bitlens
