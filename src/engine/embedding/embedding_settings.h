#pragma once

#include "bitlens/embed.h"
#include "checkpoint/checkpoint.h"
#include "model/spec.h"

namespace bitlens {

/// Throws for a module or a way of pooling that would be left out.
EmbeddingSettings read_embedding_settings(const Checkpoint& checkpoint, const ModelSpec& spec);

}  // namespace bitlens
