#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/os/staging.h"

namespace bitlens {

/// A file that appears whole, on commit(), or not at all. Where the file system allows, it has no
/// name until then, so even a killed process leaves nothing. Elsewhere the next one clears it.
class StagedFile {
 public:
  /// It is staged in `folder`, or by default beside `target`. A link is followed, not replaced.
  explicit StagedFile(const std::filesystem::path& target, std::filesystem::path folder = {});
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  /// Several threads may write at once.
  void write_at(uint64_t offset, std::string_view bytes) const;
  void append(std::string_view bytes);
  void resize(uint64_t size);

  /// Waits until the disk has it.
  void flush() const;

  /// Where it can be read meanwhile.
  std::filesystem::path staged_path() const;

  /// Puts it in place of its target, or of `place` on the same file system.
  void commit() { commit_as(target_); }
  void commit_as(const std::filesystem::path& place);

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path name_;  ///< For messages.
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  bool has_temporary_name_ = false;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

}  // namespace bitlens
