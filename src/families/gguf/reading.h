#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

struct RawCheckpoint;

/// Undoes what llama.cpp's converter did to a model's settings and tensors.
Checkpoint translate_gguf(RawCheckpoint raw);

/// Reads a file as GGUF, whatever its name, and translates it.
Checkpoint open_gguf_checkpoint(const std::filesystem::path& file);

}  // namespace bitlens
