#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/os/staged_file.h"

namespace bitlens::cli {

/// A file that appears whole, on commit(), or not at all. A device or pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string name_;
  std::optional<StagedFile> staged_;
  int descriptor_ = -1;  ///< Of a device or pipe.
};

}  // namespace bitlens::cli
