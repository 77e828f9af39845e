#include "base/os/staged_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace bitlens {
namespace {

int open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  // Only /proc can give such a file a name.
  if (access("/proc/self/fd", F_OK) == 0)
    return open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
#endif
  return -1;
}

}  // namespace

StagedFile::StagedFile(const std::filesystem::path& target, std::filesystem::path folder)
    : name_(target), target_(final_path(target)) {
  if (folder.empty()) folder = target_.parent_path();
  clear_abandoned(folder);
  temporary_ = temporary_name(folder);
  descriptor_ = open_nameless(folder);
  if (descriptor_ >= 0) {
    try_to_claim(descriptor_);
    return;
  }
  has_temporary_name_ = true;
  while ((descriptor_ = open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) >=
         0) {
    if (try_to_claim(descriptor_) && is_open_as(temporary_, descriptor_)) return;
    close(descriptor_);  // Another process took it for abandoned before it was claimed.
    temporary_ = temporary_name(folder);
  }
  fail_to_write();
}

StagedFile::~StagedFile() {
  close(descriptor_);
  if (has_temporary_name_) unlink(temporary_.c_str());
}

void StagedFile::fail_to_write() const {
  fail("cannot write {}: {}", name_.string(), std::generic_category().message(errno));
}

void StagedFile::write_at(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_to_write();
    bytes.remove_prefix(count);
    offset += count;
  }
}

void StagedFile::append(std::string_view bytes) {
  write_at(size_, bytes);
  size_ += bytes.size();
}

void StagedFile::resize(uint64_t size) {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail_to_write();
  size_ = size;
}

void StagedFile::flush() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write();
}

std::filesystem::path StagedFile::staged_path() const {
  return has_temporary_name_ ? temporary_.string() : fmt::format("/proc/self/fd/{}", descriptor_);
}

void StagedFile::commit_as(const std::filesystem::path& place) {
  flush();
  if (!has_temporary_name_ &&
      linkat(AT_FDCWD, staged_path().c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    fail_to_write();
  has_temporary_name_ = true;
  if (rename(temporary_.c_str(), place.c_str()) != 0) fail_to_write();
  has_temporary_name_ = false;
}

}  // namespace bitlens
