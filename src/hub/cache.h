#pragma once

#include <filesystem>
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

  /// Marks the whole cache as one that backup tools may skip, unless its root is not ours to write.
  void tag_for_backups() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace bitlens::hub
