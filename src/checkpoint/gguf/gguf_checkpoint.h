#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// Opens a GGUF file, and undoes what llama.cpp's converter did to its settings and tensors.
Checkpoint open_gguf_checkpoint(const std::filesystem::path& path);

}  // namespace bitlens
