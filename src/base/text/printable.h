#pragma once

#include <string>
#include <string_view>

namespace bitlens {

/// `text` with control codes other than tab and newline, and bytes that are not UTF-8, spelled as
/// \xNN. A carriage return before a newline is dropped.
std::string printable(std::string_view text);

/// printable(), with newlines spelled too, and cut to a length that suits a log.
std::string one_line(std::string_view text);

}  // namespace bitlens
