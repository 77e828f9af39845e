#pragma once

#include <optional>
#include <string_view>

namespace bitlens {

/// The double that is the whole of `text`, in any locale. Nothing if it is not one, or overflows.
std::optional<double> parse_double(std::string_view text);

}  // namespace bitlens
