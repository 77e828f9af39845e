#pragma once

#include <filesystem>
#include <string>

namespace bitlens {

/// Text as an editor saved it, in UTF-8 with no byte-order mark. UTF-16 needs its mark; without
/// one, or with a broken character, it throws. Other bytes pass as they are.
std::string decode_saved_text(std::string bytes);

/// The same for a model's JSON or template, which must not be too long or a failed download. Errors
/// name the file.
std::string read_saved_text(const std::filesystem::path& path);

}  // namespace bitlens
