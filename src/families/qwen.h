#pragma once

// What Qwen2 and Qwen3 share.

#include "families/parts.h"

namespace bitlens {

/// Windows need `use_sliding_window`. Without `layer_types`, they start at `max_window_layers`.
inline bool qwen_slides(const LayerParts& parts) {
  return parts.config.flag("use_sliding_window", false) &&
         parts.slides(parts.index >= parts.config.integer("max_window_layers", 28));
}

}  // namespace bitlens
