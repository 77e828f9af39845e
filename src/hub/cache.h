#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "hub/listing.h"
#include "hub/selection.h"

namespace bitlens::hub {

/// One repository's part of the cache, laid out as huggingface_hub does:
///
///     models--OWNER--NAME/blobs/HASH[.incomplete]
///     models--OWNER--NAME/snapshots/COMMIT/PATH    a relative link to a blob
///     models--OWNER--NAME/refs/REVISION            holds COMMIT
///     .locks/models--OWNER--NAME/HASH.lock
class RepositoryCache {
 public:
  RepositoryCache(const std::filesystem::path& cache, const std::string& repository);

  std::filesystem::path blob(const RemoteFile& file) const;
  std::filesystem::path lock(const RemoteFile& file) const;
  std::filesystem::path snapshot(const std::string& commit) const;

  /// The files of a snapshot whose content is present.
  FileSet files(const std::string& commit) const;

  /// Puts `file`, whose blob is present, into a snapshot.
  void link(const std::string& commit, const RemoteFile& file) const;

  /// The commit at which a branch or tag was last fetched. A commit stands for itself.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  /// Each snapshot's commit, with a branch or tag that stands at it, or else the commit again.
  std::map<std::string, std::string> revisions() const;

  /// Each returns the bytes that it frees. A blob goes with the last link to it.
  uint64_t remove_files(const std::string& commit, const FileSet& paths) const;
  uint64_t remove_snapshot(const std::string& commit) const;
  uint64_t remove_all() const;

  bool exists() const;

  /// Marks the whole cache as one that backup tools may skip, unless its root is not ours to write.
  void tag_for_backups() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

/// The "owner/name" of each repository of models in a cache.
std::set<std::string> cached_repositories(const std::filesystem::path& cache);

}  // namespace bitlens::hub
