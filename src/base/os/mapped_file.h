#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace bitlens {

/// A read-only range of a mapped file. It keeps the mapping alive, and copies are cheap.
class FileBytes {
 public:
  FileBytes() = default;

  /// Maps the whole of a regular file.
  static FileBytes map(const std::filesystem::path& path);

  /// `size` bytes from `offset`. Throws, with the size needed and found, if the range ends first;
  /// `what` says what was to be read.
  FileBytes slice(size_t offset, size_t size, std::string_view what) const;

  const std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }

  /// Takes the range's pages out of the process's resident memory. They can still be read.
  void evict() const;

 private:
  std::shared_ptr<void> mapping_;
  std::span<const std::byte> bytes_;
};

}  // namespace bitlens
