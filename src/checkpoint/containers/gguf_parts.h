#pragma once

// A split GGUF model is NAME-00001-of-0000N.gguf and so on, each a GGUF file of its own.

#include "checkpoint/containers/gguf_file.h"

namespace bitlens {

/// The first part beside `path` if that is named like a part, and otherwise `path`.
std::filesystem::path first_gguf_part(const std::filesystem::path& path);

/// The file at `path`, and the further parts that it announces. Errors name the file.
std::vector<GgufFile> open_gguf_parts(const std::filesystem::path& path);

}  // namespace bitlens
