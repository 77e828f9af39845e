#include "hub/cache.h"

#include <fstream>

#include "base/error.h"
#include "base/log.h"
#include "base/os/staged_file.h"
#include "hub/names.h"

namespace bitlens::hub {
namespace {

void write_whole(const std::filesystem::path& path, std::string_view content) {
  StagedFile file(path);
  file.append(content);
  file.commit();
}

std::string cache_folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

}  // namespace

RepositoryCache::RepositoryCache(const std::filesystem::path& cache, const std::string& repository)
    : folder_(cache / cache_folder_name(repository)),
      locks_(cache / ".locks" / cache_folder_name(repository)) {}

std::filesystem::path RepositoryCache::blob(const RemoteFile& file) const {
  return folder_ / "blobs" / file.hash;
}

std::filesystem::path RepositoryCache::lock(const RemoteFile& file) const {
  return locks_ / (file.hash + ".lock");
}

std::filesystem::path RepositoryCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

FileSet RepositoryCache::files(const std::string& commit) const {
  const std::filesystem::path root = snapshot(commit);
  FileSet found;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root, absent)) {
    if (entry.is_regular_file(absent)) found.insert(entry.path().lexically_relative(root).string());
  }
  return found;
}

void RepositoryCache::link(const std::string& commit, const RemoteFile& file) const {
  const std::filesystem::path path = snapshot(commit) / file.path;
  std::filesystem::create_directories(path.parent_path());
  const std::filesystem::path staged = temporary_name(path.parent_path());
  std::error_code no_links;
  std::filesystem::create_symlink(blob(file).lexically_relative(path.parent_path()), staged,
                                  no_links);
  if (no_links) std::filesystem::copy_file(blob(file), staged);
  std::filesystem::rename(staged, path);
}

std::optional<std::string> RepositoryCache::commit_of(const std::string& revision) const {
  if (is_hash(revision, kSha1Digits)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  if (!is_hash(commit, kSha1Digits)) return std::nullopt;
  return commit;
}

void RepositoryCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;  // So a read-only cache works while it is current.
  const std::filesystem::path ref = folder_ / "refs" / revision;
  std::filesystem::create_directories(ref.parent_path());
  write_whole(ref, commit);
}

void RepositoryCache::tag_for_backups() const {
  const std::filesystem::path tag = folder_.parent_path() / "CACHEDIR.TAG";
  std::error_code ignored;
  if (std::filesystem::exists(tag, ignored)) return;
  try {
    write_whole(tag, "Signature: 8a477f597d28d172789f06886806bc55\n");
  } catch (const std::exception& error) {  // A shared cache's root may belong to someone else.
    log(LogLevel::debug, "{}", error.what());
  }
}

}  // namespace bitlens::hub
