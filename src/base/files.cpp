#include "base/files.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/os/mapped_file.h"
#include "base/placeholder.h"
#include "bitlens/text.h"

namespace bitlens {

bool is_listed(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string read_file(const std::filesystem::path& path) {
  return std::string(FileBytes::map(path).text());
}

std::string read_model_text(const std::filesystem::path& path) {
  const FileBytes file = FileBytes::map(path);
  return with_context(path.string(), [&] {
    if (file.size() > kMostHeaderBytes)
      fail("expected at most {} bytes, found {}", kMostHeaderBytes, file.size());
    std::string text = decode_text(std::string(file.text()));
    reject_placeholder(text);
    return text;
  });
}

}  // namespace bitlens
