#pragma once

#include "checkpoint/config.h"
#include "model/spec.h"

namespace bitlens {

/// RoPE's frequencies and scaling, from `rope_parameters` or from `rope_theta` and `rope_scaling`.
/// `context` is the model's `max_position_embeddings`.
RopeSpec describe_rope(const Config& config, int64_t head_width, int64_t context);

}  // namespace bitlens
