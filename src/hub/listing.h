#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "hub/http.h"
#include "hub/names.h"

namespace bitlens::hub {

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

struct RemoteFile {
  std::string path;
  uint64_t size = 0;
  /// The content's SHA-256 for an LFS file, else git's SHA-1. Empty if the hub withholds it.
  std::string hash;
};

/// One revision of a repository.
struct Listing {
  std::string commit;
  std::map<std::string, RemoteFile> files;  ///< By path.
};

/// Asks the hub for a repository's files. Names that would leave a folder are left out.
Listing list_repository(HttpClient& client, const ModelName& name, int attempts);

/// The files that a safetensors index names.
std::set<std::string> read_shard_names(const std::filesystem::path& index);

}  // namespace bitlens::hub
