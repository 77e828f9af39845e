#include "base/os/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace bitlens {

FileBytes FileBytes::map(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open {}: {}", path.string(), std::strerror(errno));
  struct stat status {};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const size_t size = regular ? status.st_size : 0;
  void* address = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int reason = errno;
  close(descriptor);
  if (!regular) fail("cannot read {}: it is not a regular file", path.string());
  if (address == MAP_FAILED) fail("cannot map {}: {}", path.string(), std::strerror(reason));

  FileBytes file;
  if (size > 0) {
    file.mapping_ = std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); });
    file.bytes_ = {static_cast<const std::byte*>(address), size};
  }
  return file;
}

FileBytes FileBytes::slice(size_t offset, size_t size, std::string_view what) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    const size_t needed = size > SIZE_MAX - offset ? SIZE_MAX : offset + size;
    fail("the file is cut off: {} needs {} bytes, found {}", what, needed, bytes_.size());
  }
  FileBytes part = *this;
  part.bytes_ = bytes_.subspan(offset, size);
  return part;
}

void FileBytes::evict() const {
  if (bytes_.empty()) return;
  auto* base = static_cast<std::byte*>(mapping_.get());
  const size_t offset = data() - base;
  const size_t into_page = offset % sysconf(_SC_PAGESIZE);
  madvise(base + offset - into_page, size() + into_page, MADV_DONTNEED);
}

}  // namespace bitlens
