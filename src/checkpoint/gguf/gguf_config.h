#pragma once

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// Restates GGUF metadata as transformers' config.json would. Some settings are recorded only by
/// the tensors of `checkpoint`.
Config translate_gguf_config(const Json& metadata, const StoredTensors& tensors);

}  // namespace bitlens
