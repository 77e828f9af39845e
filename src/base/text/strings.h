#pragma once

#include <string>
#include <string_view>

namespace bitlens {

/// Returns `text` with every `from`, which is not empty, replaced by `to`.
std::string replace_substrings(std::string_view text, std::string_view from, std::string_view to);

}  // namespace bitlens
