#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/os/staged_file.h"

namespace bitlens {

/// Files that become all the content of a folder on commit(), or else leave it as it was.
class StagedFolder {
 public:
  explicit StagedFolder(const std::filesystem::path& target);

  StagedFile& add(const std::string& name);

  /// Replaces the content in one step. A mount point, a folder in a read-only one, and a file
  /// system that cannot swap folders get their files one by one, the first that was added last.
  void commit();

 private:
  std::filesystem::path name_;  ///< For messages.
  std::filesystem::path target_;
  std::filesystem::path staging_;
  std::vector<std::string> names_;
  std::deque<StagedFile> files_;
};

}  // namespace bitlens
