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

  /// A new folder appears in one step. One that exists is kept, as it may be a mount point or
  /// someone's working folder, and its files are exchanged.
  void commit();

 private:
  void exchange_files(const std::filesystem::path& fresh) const;

  std::filesystem::path name_;  ///< For messages.
  std::filesystem::path target_;
  std::filesystem::path staging_;
  std::vector<std::string> names_;
  std::deque<StagedFile> files_;
};

}  // namespace bitlens
