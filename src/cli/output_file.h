#pragma once

#include <filesystem>
#include <string>
#include <string_view>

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
  std::filesystem::path target_;
  std::filesystem::path staged_;  ///< Empty if there is nothing to rename or remove.
  int descriptor_ = -1;
};

}  // namespace bitlens::cli
