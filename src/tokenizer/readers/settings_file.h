#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"
#include "base/text/json_field.h"

namespace bitlens {

/// A JSON file that a folder may lack.
class SettingsFile {
 public:
  explicit SettingsFile(const std::filesystem::path& path)
      : name_(path.string()), root_(read_optional_json_file(path)) {}

  /// Calls `reader` with the file's object, and names the file in any error.
  template <class Reader>
  auto read(const Reader& reader) const {
    return with_context(name_, [&] { return reader(root_); });
  }

 private:
  std::string name_;
  JsonField root_;
};

}  // namespace bitlens
