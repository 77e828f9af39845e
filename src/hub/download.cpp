#include "hub/download.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "hub/checksum.h"

namespace bitlens::hub {
namespace {

/// A file of the cache, created if need be and open for appending.
class CacheFile {
 public:
  explicit CacheFile(std::filesystem::path path) : path_(std::move(path)) {
    std::filesystem::create_directories(path_.parent_path());
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_to_write();
  }
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;
  ~CacheFile() {
    flock(descriptor_, LOCK_UN);  // A child that was forked meanwhile would keep the lock.
    close(descriptor_);
  }

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return static_cast<uint64_t>(lseek(descriptor_, 0, SEEK_END)); }

  void clear() const {
    if (ftruncate(descriptor_, 0) != 0) fail_to_write();
  }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail_to_write();
      if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
    }
  }

  void sync() const {
    if (fsync(descriptor_) != 0) fail_to_write();
  }

  /// Takes the kind of lock that huggingface_hub takes, until the file is closed. Where the file
  /// system has no locks it succeeds, and the checksum is the only guard.
  bool try_lock() const {
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK && errno != EINTR;
    // The last holder may have deleted the file, and a lock on that one excludes nobody.
    struct stat status {};
    return fstat(descriptor_, &status) != 0 || status.st_nlink > 0;
  }

 private:
  [[noreturn]] void fail_to_write() const {
    const std::string reason = std::generic_category().message(errno);
    fail("cannot write {}: {}", path_.string(), reason);
  }

  std::filesystem::path path_;
  int descriptor_ = -1;
};

void report_progress(const ResolveOptions& options, const RemoteFile& file, uint64_t done) {
  if (options.on_progress) options.on_progress({file.path, done, file.size});
}

std::unique_ptr<CacheFile> wait_for_lock(const std::filesystem::path& path,
                                         const std::filesystem::path& partial,
                                         const RemoteFile& file, const ResolveOptions& options) {
  for (bool first = true;; first = false) {
    auto lock = std::make_unique<CacheFile>(path);
    if (lock->try_lock()) return lock;
    if (first) log(LogLevel::warning, "waiting for another download of {}", file.path);
    std::error_code absent;
    const uint64_t done = std::filesystem::file_size(partial, absent);
    report_progress(options, file, absent ? 0 : done);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void download_rest(HttpClient& client, const std::string& url, const RemoteFile& file,
                   const CacheFile& output, const ResolveOptions& options, bool checks_start) {
  constexpr uint64_t kStartBytes = 256 << 10;
  const auto append = [&](uint64_t offset, std::string_view bytes) {
    if (offset == 0) output.clear();
    if (offset + bytes.size() > file.size) {
      output.clear();
      throw Unavailable(fmt::format("{} is longer than the {} bytes listed", file.path, file.size));
    }
    output.append(bytes);
    if (offset + bytes.size() >= kStartBytes && std::exchange(checks_start, false))
      options.check(output.path());
    report_progress(options, file, offset + bytes.size());
  };
  Request request{.url = url,
                  .timeout_seconds = client.settings().download_timeout_seconds,
                  .resume_from = [&] { return output.size(); },
                  .on_bytes = append};
  const uint64_t largest = client.settings().largest_request_bytes;
  if (file.size > largest) {
    request.stop_at = [&](uint64_t held) { return std::min(held + largest, file.size); };
  }
  uint64_t held_before = 0;
  do {
    held_before = output.size();
    client.get(request);
  } while (request.stop_at && held_before < output.size() && output.size() < file.size);
}

/// What is wrong with a finished download, or nothing.
std::string find_damage(const std::filesystem::path& path, const RemoteFile& file) {
  const uint64_t size = std::filesystem::file_size(path);
  if (size != file.size) return fmt::format("expected {} bytes, found {}", file.size, size);
  const std::string hash = file.hash.size() == kSha256Digits ? lfs_hash(path) : git_hash(path);
  if (hash != file.hash) return fmt::format("expected checksum {}, found {}", file.hash, hash);
  return "";
}

}  // namespace

bool is_present(const std::filesystem::path& path, const RemoteFile& file) {
  std::error_code absent;
  return std::filesystem::file_size(path, absent) == file.size && !absent;
}

void download_blob(HttpClient& client, const std::string& url, const RemoteFile& file,
                   const RepositoryCache& cache, const ResolveOptions& options, bool checks_start) {
  if (file.hash.empty()) {
    throw Unavailable(
        fmt::format("the hub withholds the checksum of {}; for a gated model, accept its terms on "
                    "its page and set HF_TOKEN",
                    file.path));
  }
  const std::filesystem::path blob = cache.blob(file);
  const std::filesystem::path partial = blob.string() + ".incomplete";
  const std::unique_ptr<CacheFile> lock = wait_for_lock(cache.lock(file), partial, file, options);
  if (is_present(blob, file)) return;

  log(LogLevel::info, "downloading {} ({} bytes)", file.path, file.size);
  const CacheFile output(partial);
  while (true) {
    const bool resumed = output.size() > 0;
    if (output.size() < file.size) download_rest(client, url, file, output, options, checks_start);
    const std::string damage = find_damage(partial, file);
    if (damage.empty()) break;
    if (!resumed) {
      std::filesystem::remove(partial);
      throw Unavailable(fmt::format("{} arrived damaged: {}", file.path, damage));
    }
    output.clear();  // The fault may lie in the part that was here before.
  }
  output.sync();
  std::filesystem::rename(partial, blob);
}

}  // namespace bitlens::hub
