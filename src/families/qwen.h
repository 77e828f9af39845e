#pragma once

// What Qwen2 and Qwen3 share.

#include "families/parts.h"
#include "families/settings.h"

namespace bitlens {

/// Windows need `use_sliding_window`, whatever `layer_types` says.
inline bool qwen_has_windows(const Config& config) {
  require_settings(config, R"({"layer_types": ["full_attention", "sliding_attention"]})");
  return config.flag("use_sliding_window", false);
}

/// Without `layer_types`, they start at `max_window_layers`.
inline bool qwen_slides(const LayerParts& parts) {
  return qwen_has_windows(parts.config) &&
         parts.slides(parts.index >= parts.config.integer("max_window_layers", 28));
}

}  // namespace bitlens
