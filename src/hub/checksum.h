#pragma once

#include <filesystem>
#include <string>

namespace bitlens::hub {

/// The SHA-256 of a file's content, in hexadecimal: the name of an LFS file's blob.
std::string lfs_hash(const std::filesystem::path& file);

/// The SHA-1 that git gives a file's content, in hexadecimal: the name of any other blob.
std::string git_hash(const std::filesystem::path& file);

}  // namespace bitlens::hub
