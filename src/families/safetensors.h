#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

struct RawCheckpoint;

/// A tensor's name less "model.", "transformer." and the like at its start.
std::string_view without_wrappers(std::string_view name);

/// Takes the decoder's settings and tensors out of their wrappers, and decides whether its head is
/// tied.
Checkpoint translate_safetensors(RawCheckpoint raw);

}  // namespace bitlens
