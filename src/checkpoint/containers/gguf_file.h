#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/mapped_file.h"

namespace bitlens {

/// A GGUF file's header. Tensor data stays on disk.
struct GgufFile {
  struct Entry {
    std::string name;
    std::vector<int64_t> shape;  ///< Row-major, so the reverse of the file's order.
    uint32_t type = 0;           ///< ggml's type id.
    uint64_t offset = 0;         ///< From the start of the file.
  };

  /// Reads and checks the header. Errors name the file.
  static GgufFile open(const std::filesystem::path& path);

  FileBytes bytes;
  /// Keys to numbers, booleans, strings and arrays. Strings need not be valid UTF-8.
  Json metadata;
  std::vector<Entry> tensors;
};

}  // namespace bitlens
