#pragma once

#include "checkpoint/raw_checkpoint.h"

namespace bitlens {

/// Reads the metadata and tensors of a GGUF file and of its further parts.
RawCheckpoint read_gguf_checkpoint(const std::filesystem::path& path);

}  // namespace bitlens
