#pragma once

#include "checkpoint/config.h"
#include "model/spec.h"

namespace bitlens {

/// RoPE's frequencies and scaling, from `rope_parameters` or from `rope_theta` and `rope_scaling`.
/// `is_local` asks for the settings that some families keep apart for their sliding layers.
RopeSpec describe_rope(const Config& config, int64_t head_width, bool is_local);

/// The settings, with the JSON object `parameters` as `rope_parameters` unless they have that or
/// `rope_scaling`. As in transformers, a null does not hide this default.
Config with_default_rope(const Config& config, std::string_view parameters);

}  // namespace bitlens
