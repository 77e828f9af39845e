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

/// Everything under a folder, if it is there. Links are not followed.
std::vector<std::filesystem::directory_entry> entries_under(const std::filesystem::path& folder) {
  std::error_code absent;
  return {std::filesystem::recursive_directory_iterator(folder, absent), {}};
}

uint64_t bytes_under(const std::filesystem::path& folder) {
  uint64_t bytes = 0;
  for (const auto& entry : entries_under(folder)) {
    if (!entry.is_symlink() && entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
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

bool RepositoryCache::exists() const { return std::filesystem::is_directory(folder_); }

std::map<std::string, std::string> RepositoryCache::revisions() const {
  std::map<std::string, std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_ / "snapshots", absent)) {
    const std::string commit = entry.path().filename();
    if (is_hash(commit, kSha1Digits)) names[commit] = commit;
  }
  for (const auto& entry : entries_under(folder_ / "refs")) {
    const std::string revision = entry.path().lexically_relative(folder_ / "refs");
    const auto named = names.find(entry.is_regular_file() ? commit_of(revision).value_or("") : "");
    if (named != names.end() && named->second != "main") named->second = revision;
  }
  return names;
}

uint64_t RepositoryCache::remove_files(const std::string& commit, const FileSet& paths) const {
  namespace fs = std::filesystem;
  const uint64_t before = bytes_under(folder_);
  std::set<fs::path> unlinked;
  for (const std::string& path : paths) {
    const fs::path file = snapshot(commit) / path;
    if (fs::is_symlink(file)) unlinked.insert(fs::read_symlink(file).filename());
    fs::remove(file);
  }
  for (const auto& entry : entries_under(folder_ / "snapshots")) {
    if (entry.is_symlink()) unlinked.erase(fs::read_symlink(entry).filename());
  }
  for (const fs::path& hash : unlinked) fs::remove(folder_ / "blobs" / hash);
  return before - std::min(before, bytes_under(folder_));
}

uint64_t RepositoryCache::remove_snapshot(const std::string& commit) const {
  const uint64_t bytes = remove_files(commit, files(commit));
  std::filesystem::remove_all(snapshot(commit));
  for (const auto& entry : entries_under(folder_ / "refs")) {
    if (entry.is_regular_file() &&
        commit_of(entry.path().lexically_relative(folder_ / "refs")) == commit)
      std::filesystem::remove(entry);
  }
  return bytes + (revisions().empty() ? remove_all() : 0);
}

uint64_t RepositoryCache::remove_all() const {
  const uint64_t bytes = bytes_under(folder_);
  // If this is cut short, no snapshot is left with only some of its files.
  for (const char* part : {"refs", "snapshots"}) std::filesystem::remove_all(folder_ / part);
  std::filesystem::remove_all(folder_);
  return bytes;
}

std::set<std::string> cached_repositories(const std::filesystem::path& cache) {
  constexpr std::string_view kStart = "models--";
  std::set<std::string> repositories;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(cache, absent)) {
    std::string name = entry.path().filename();
    const size_t slash = name.find("--", kStart.size());
    if (name.starts_with(kStart) && slash != std::string::npos)
      repositories.insert(name.replace(slash, 2, "/").substr(kStart.size()));
  }
  return repositories;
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
