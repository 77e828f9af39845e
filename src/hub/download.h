#pragma once

#include <filesystem>
#include <string>

#include "bitlens/hub.h"
#include "hub/cache.h"
#include "hub/http.h"
#include "hub/listing.h"

namespace bitlens::hub {

/// Whether `path` leads to a file of `file`'s size. Only verified content gets a blob's name, so
/// it is not hashed again.
bool is_present(const std::filesystem::path& path, const RemoteFile& file);

/// Brings the blob of `file` into the cache, going on from any earlier attempt, and verifies it.
/// If another process is downloading that file, waits for it. With `checks_start`,
/// `options.check` sees the start of a long file before the rest is fetched.
void download_blob(HttpClient& client, const std::string& url, const RemoteFile& file,
                   const RepositoryCache& cache, const ResolveOptions& options,
                   bool checks_start = false);

}  // namespace bitlens::hub
