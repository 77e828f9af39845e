#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/os/mapped_file.h"
#include "base/text/json.h"

namespace bitlens {

enum class GgufValueType : uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  flag,
  text,
  array,
  u64,
  i64,
  f64
};

/// A GGUF file's header, or that of an older GGML file put in GGUF's terms. Tensor data stays on
/// disk.
struct GgufFile {
  struct Entry {
    std::string name;
    std::string stored_name;     ///< An older file has names of its own.
    std::vector<int64_t> shape;  ///< Row-major, so the reverse of the file's order.
    uint32_t type = 0;           ///< ggml's type id.
    uint64_t offset = 0;         ///< From the start of the file.
  };

  /// Reads and checks the header. Errors name the file.
  static GgufFile open(const std::filesystem::path& path);

  /// As many keys as can be read from a file that may be only the start of one.
  static Json leading_metadata(const std::filesystem::path& path);

  std::string path;  ///< For messages.
  FileBytes bytes;
  /// Keys to numbers, booleans, strings and arrays. Strings need not be valid UTF-8.
  Json metadata;
  /// Each key's type and value as stored, unless the file is older than GGUF version 2.
  std::vector<std::pair<std::string, FileBytes>> stored_metadata;
  std::vector<Entry> tensors;
  int64_t alignment = 1;            ///< Each tensor is padded to a multiple of this.
  std::string format = "GGUF";      ///< Or "GGML", "GGMF", or such as "GGJT 2".
  std::optional<int> ggjt_version;  ///< Of an older file, as find_legacy_ggml_type() takes it.
};

}  // namespace bitlens
