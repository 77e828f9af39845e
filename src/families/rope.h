#pragma once

#include "checkpoint/config.h"
#include "model/spec.h"

namespace bitlens {

/// RoPE's frequencies and scaling, from `rope_parameters` or from `rope_theta` and `rope_scaling`.
/// `is_local` asks for the settings that some families keep apart for their sliding layers.
RopeSpec describe_rope(const Config& config, int64_t head_width, bool is_local);

/// Lets the pairs of every layer's RoPE take turns to go by the sequence, and by a picture's rows
/// and columns. The setting `mrope_section`, or else `usual`, says how many go by each.
void interleave_rope_axes(const Config& config, const std::vector<double>& usual, ModelSpec& spec);

/// The settings, with the JSON object `parameters` as `rope_parameters` unless they have that or
/// `rope_scaling`. As in transformers, a null does not hide this default.
Config with_default_rope(const Config& config, std::string_view parameters);

}  // namespace bitlens
