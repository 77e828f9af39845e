#pragma once

// A GGUF model's vision tower is a second file, which only its name ties to the model.

#include <span>
#include <string>
#include <string_view>

namespace bitlens {

bool is_mmproj_name(std::string_view path);

/// The one of `paths` that is the mmproj of the model at `model`, or nothing. Its name holds the
/// start of the model's, its size such as "4B", or else no model's, as in "mmproj-F16.gguf". Of
/// several types, F16 is taken.
std::string choose_mmproj(std::string_view model, std::span<const std::string> paths);

}  // namespace bitlens
