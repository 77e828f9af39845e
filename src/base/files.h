#pragma once

// Reading a model's small files whole.

#include <filesystem>
#include <string>

namespace bitlens {

/// Whether a folder lists `path`. A dangling link counts: it is a broken download, and reading it
/// must fail, so that it does not pass for a file that is left out.
bool is_listed(const std::filesystem::path& path);

/// The bytes of a file.
std::string read_file(const std::filesystem::path& path);

/// The text of a model's JSON or template, as decode_text() reads it. It must be a regular file,
/// and neither too long nor a failed download. Errors name the file.
std::string read_model_text(const std::filesystem::path& path);

}  // namespace bitlens
