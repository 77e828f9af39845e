#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/mapped_file.h"
#include "bitlens/types.h"

namespace bitlens {

/// One entry of a safetensors file. Its size has been checked against its shape and the file.
struct RawTensor {
  std::string dtype;  ///< As the format spells it: "BF16", "U32"...
  std::vector<int64_t> shape;
  FileBytes bytes;

  /// The type, if it is one of F32, BF16 and F16.
  std::optional<DType> float_dtype() const;
};

using RawTensors = std::map<std::string, RawTensor, std::less<>>;

/// Reads the header of one file. Errors name the file.
RawTensors read_safetensors_file(const std::filesystem::path& path);

/// The tensors of a model folder: the shards that its index lists, or else those that are there.
RawTensors read_safetensors_folder(const std::filesystem::path& folder);

}  // namespace bitlens
