#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bitlens {

/// The bytes that padded base64 stands for, or nothing if it is not that. Line breaks are skipped.
std::optional<std::string> decode_base64(std::string_view text);

std::string encode_base64(std::string_view bytes);

}  // namespace bitlens
