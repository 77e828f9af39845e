#include "base/os/staging.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "base/error.h"

namespace bitlens {

std::filesystem::path temporary_name(const std::filesystem::path& folder) {
  return folder / fmt::format(".bitlens-{:08x}.tmp", std::random_device()());
}

bool is_temporary_name(const std::filesystem::path& path) {
  return fnmatch(".bitlens-*.tmp", path.filename().c_str(), 0) == 0;
}

std::vector<std::filesystem::path> lasting_entries(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (!is_temporary_name(entry.path())) entries.push_back(entry.path());
  }
  return entries;
}

std::filesystem::path final_path(const std::filesystem::path& path) {
  std::error_code problem;
  std::filesystem::path whole = std::filesystem::absolute(path, problem);
  if (!problem) whole = std::filesystem::weakly_canonical(whole, problem);
  if (problem) fail("cannot write {}: {}", path.string(), problem.message());
  return whole.has_filename() ? whole : whole.parent_path();
}

bool try_to_claim(int descriptor) {
  return flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool is_open_as(const std::filesystem::path& path, int descriptor) {
  struct stat named {};
  struct stat opened {};
  return lstat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

void clear_abandoned(const std::filesystem::path& folder) {
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(folder, unreadable), end; entry != end;
       entry.increment(unreadable)) {
    const std::filesystem::path& path = entry->path();
    if (!is_temporary_name(path)) continue;
    const int descriptor = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) continue;
    // NFS grants only a shared lock to a reader.
    if (flock(descriptor, LOCK_SH | LOCK_NB) == 0 && is_open_as(path, descriptor)) {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
    close(descriptor);
  }
}

}  // namespace bitlens
